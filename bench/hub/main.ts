import { parseArgs } from "node:util";
import { makeScratch } from "../support/scratch.ts";
import { compare, type Contenders } from "./compare.ts";
import { growth } from "./growth.ts";
import { soak } from "./soak.ts";
import { reachHub, startNchan, startRespire } from "./targets.ts";

const USAGE = `Usage: deno task bench:hub [--rounds N] [--only burst|paced|spread|idle]...
       deno task bench:hub http://HOST:PORT/.well-known/mercure --token JWT [--pid N]... [--0.x]
       deno task bench:hub --growth [--rounds N]
       deno task bench:hub --soak MINUTES

With a URL, your own running hub takes Nchan's place. The token must allow publishing and
subscribing to "*". --pid names its processes on this machine, for the CPU and memory rows.
The memory row needs it freshly started.`;

function fail(reason: string): never {
  console.error(`${reason}\n\n${USAGE}`);
  Deno.exit(2);
}

function parse() {
  try {
    return parseArgs({
      allowPositionals: true,
      options: {
        rounds: { type: "string", default: "3" },
        only: { type: "string", multiple: true, default: [] },
        token: { type: "string" },
        pid: { type: "string", multiple: true, default: [] },
        "0.x": { type: "boolean", default: false },
        growth: { type: "boolean" },
        soak: { type: "string" },
        help: { type: "boolean" },
      },
    });
  } catch (error) {
    fail((error as Error).message);
  }
}

function count(flag: string, text: string): number {
  return /^[1-9]\d*$/.test(text) ? Number(text) : fail(`--${flag} takes a whole number above 0`);
}

const { values, positionals: [address] } = parse();
const rounds = count("rounds", values.rounds);
if (values.only.some((name) => !/^(burst|paced|spread|idle)$/.test(name))) fail("Unknown workload");

function peers(): Contenders {
  if (address === undefined) {
    return { "Nchan, 1 worker": () => startNchan(1), "Nchan, 2 workers": () => startNchan(2) };
  }
  const url = URL.parse(address);
  if (url?.protocol !== "http:") fail("The URL must start with http://, as sseload has no TLS");
  const token = values.token ?? fail("Give --token with a URL");
  const pids = values.pid.map((pid) => count("pid", pid));
  return { [url.host]: () => reachHub(url, { token, pids, legacy: values["0.x"] }) };
}

makeScratch();
if (values.help) console.log(USAGE);
else if (values.soak) await soak(count("soak", values.soak));
else if (values.growth) await growth(rounds);
else await compare({ Respire: startRespire, ...peers() }, rounds, values.only);
