// A real redis-server on loopback, for one test: `await using redis = await startRedis()`.
import { freePort } from "./ports.ts";
import { REDIS_SERVER } from "./programs.ts";
import { until } from "./until.ts";

/**
 * `config` holds redis.conf lines, or is a function of `{ port, dir }` that gives them. `args` go
 * on the command line, as `--sentinel` must.
 */
export async function startRedis({ config = [], args = [], port = freePort() } = {}) {
  const dir = await Deno.makeTempDir({ prefix: "respire-redis-" });
  const own = typeof config === "function" ? config({ port, dir }) : config;
  const lines = [`port ${port}`, "bind 127.0.0.1", `dir ${dir}`, "logfile redis.log"];
  if (!args.includes("--sentinel")) lines.push('save ""');
  await Deno.writeTextFile(`${dir}/redis.conf`, [...lines, ...own].join("\n") + "\n");
  let child;

  async function accepts() {
    try {
      (await Deno.connect({ hostname: "127.0.0.1", port })).close();
      return true;
    } catch {
      return false;
    }
  }

  const server = {
    port,
    dir,
    url: `redis://127.0.0.1:${port}`,
    get pid() {
      return child.pid;
    },
    /** Starts the server again, on the same port and folder. */
    async start() {
      child = new Deno.Command(REDIS_SERVER, {
        args: [`${dir}/redis.conf`, ...args],
        stdin: "null",
        stdout: "null",
      }).spawn();
      let exited = false;
      child.status.then(() => exited = true);
      await until(async () => exited || await accepts(), "redis-server to listen");
      if (!exited) return;
      const log = await Deno.readTextFile(`${dir}/redis.log`).catch(() => "");
      throw new Error(`${REDIS_SERVER} exited at start:\n${log}`);
    },
    /** Kills the server: whatever it has not saved is lost. */
    async stop() {
      try {
        child.kill("SIGKILL");
      } catch {
        // It has exited already.
      }
      await child.status;
    },
    async restart() {
      await server.stop();
      await server.start();
    },
    async [Symbol.asyncDispose]() {
      await server.stop();
      // A forked child that is still saving can add a file at any moment.
      await Deno.remove(dir, { recursive: true }).catch(() => {});
    },
  };
  await server.start();
  return server;
}

/** The major version of the server under test, for commands that older ones lack. */
export async function redisMajorVersion() {
  const { stdout } = await new Deno.Command(REDIS_SERVER, { args: ["--version"] }).output();
  return Number(/v=(\d+)/.exec(new TextDecoder().decode(stdout))[1]);
}
