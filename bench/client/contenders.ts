// Who is measured, in which settings, and how to give one of them orders.
import { join } from "node:path";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import config from "../deno.json" with { type: "json" };
import { available, DENO_RUN, findRuntimes, run } from "../support/programs.ts";

export type Role = "subscribe" | "publish";

interface Settings {
  /** Whether a payload is given as a string, and not as bytes. */
  text?: boolean;
  protocol?: 2 | 3;
  autoPipelining?: boolean;
}

export interface Contender {
  client: "Respire" | "ioredis" | "node-redis" | "Bun";
  name: string;
  role: Role;
  settings: Settings;
  command: string[];
}

// Not in deno.json: every other benchmark would download its 160 MB too.
const BUN_VERSION = "1.5.0";

const here = (file: string) => join(import.meta.dirname!, file);

/** Node.js needs a node_modules folder. Gives the path of Bun's program. */
async function installPeers(folder: string): Promise<string> {
  const { ioredis, "@redis/client": nodeRedis } = config.imports;
  const dependencies = { ioredis, "@redis/client": nodeRedis, bun: BUN_VERSION };
  await Deno.writeTextFile(join(folder, "package.json"), JSON.stringify({ dependencies }));
  await run([Deno.execPath(), "install", "--allow-scripts=npm:bun"], { cwd: folder });
  return join(folder, "node_modules/.bin/bun");
}

function describe({ text, protocol, autoPipelining }: Settings): string[] {
  const payload = text === undefined ? "" : text ? "text" : "bytes";
  return [protocol ? `RESP${protocol}` : "", payload, autoPipelining ? "auto-pipelining" : ""]
    .filter(Boolean);
}

/** Installs the peers in `folder`, and gives each in every setting that may be its best. */
export async function findContenders(folder: string): Promise<Contender[]> {
  const contenders: Contender[] = [];
  function add(
    client: Contender["client"],
    label: string,
    command: string[],
    settingsByRole: Record<Role, Settings[]>,
  ) {
    for (const role of ["subscribe", "publish"] as const) {
      for (const settings of settingsByRole[role]) {
        const name = [label, ...describe(settings)].join(", ");
        contenders.push({ client, name, role, settings, command });
      }
    }
  }
  const payloads = [{ text: false }, { text: true }];
  add("Respire", "Respire", [...DENO_RUN, here("respire.ts")], {
    subscribe: payloads,
    publish: [{}],
  });

  const bun = await installPeers(folder);
  const inBothProtocols = (list: Settings[]) =>
    list.flatMap((rest): Settings[] => [{ protocol: 2, ...rest }, { protocol: 3, ...rest }]);
  for (const [runtime, start] of await findRuntimes()) {
    for (const client of ["ioredis", "node-redis"] as const) {
      add(client, `${client}, ${runtime}`, [...start, here("peers.mjs"), client, folder], {
        subscribe: inBothProtocols(payloads),
        publish: inBothProtocols(client === "ioredis" ? [{}, { autoPipelining: true }] : [{}]),
      });
    }
  }
  if (await available([bun, "--version"], "Bun, which does not run on this machine.")) {
    add("Bun", `Bun ${BUN_VERSION}`, [bun, here("peers.mjs"), "Bun", folder], {
      subscribe: [{ text: true }],
      publish: [{}],
    });
  }
  return contenders;
}

const PATIENCE = 30_000;

/** A contender's process. It stays through all the rounds, so its code stays compiled. */
export class Runner implements AsyncDisposable {
  readonly name: string;
  readonly process: Deno.ChildProcess;
  readonly #orders: WritableStreamDefaultWriter<Uint8Array>;
  readonly #lines: AsyncIterator<string>;

  constructor({ name, role, settings, command: [program, ...args] }: Contender, url: string) {
    this.name = name;
    this.process = new Deno.Command(program, {
      args: [...args, role, url, JSON.stringify(settings)],
      stdin: "piped",
      stdout: "piped",
    }).spawn();
    this.#orders = this.process.stdin.getWriter();
    const input = Readable.from(this.process.stdout);
    this.#lines = createInterface({ input })[Symbol.asyncIterator]();
  }

  tell(order: object): Promise<void> {
    return this.#orders.write(new TextEncoder().encode(`${JSON.stringify(order)}\n`));
  }

  /** Gives the next thing that it says. One that has lost a message would wait forever. */
  async hear<T>(): Promise<T> {
    const timer = setTimeout(() => this.process.kill("SIGKILL"), PATIENCE);
    const { done, value } = await this.#lines.next();
    clearTimeout(timer);
    if (done) throw new Error(`${this.name} failed, or did not finish within ${PATIENCE} ms`);
    return JSON.parse(value);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    try {
      this.process.kill("SIGKILL");
    } catch {
      // It has exited already.
    }
    await this.process.status;
  }
}
