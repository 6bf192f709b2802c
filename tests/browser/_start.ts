// `deno task start` as a process: `await using hub = await startTask(env)`.
import { cleanEnv, collectLines, ROOT } from "../support/hub_process.ts";
import { freePort } from "../support/ports.ts";
import { until } from "../support/until.ts";

/** Runs a program until the end of its scope, with both of its outputs in `lines`. */
export function run(program, args, env) {
  const options = { args, cwd: ROOT, ...cleanEnv({ no_proxy: "*", ...env }), stdin: "null" };
  const child = new Deno.Command(program, { ...options, stdout: "piped", stderr: "piped" }).spawn();
  const lines = [];
  const outputs = [child.stdout, child.stderr].map((stream) => collectLines(stream, lines));
  const code = Promise.all([child.status, ...outputs]).then(([{ code }]) => code);
  return {
    lines,
    code,
    async [Symbol.asyncDispose]() {
      await child[Symbol.asyncDispose]();
      await code;
    },
  };
}

/** Resolves once the task has printed its welcome, whose `curl` lines it gives. */
export async function startTask({ PORT = String(freePort()), ...env } = {}) {
  const task = run(Deno.execPath(), ["task", "start"], { PORT, ...env });
  const printed = (pattern) => task.lines.some((line) => pattern.test(line));
  try {
    await until(() => printed(/^(Ctrl-C|respire:|error:)/), "a welcome", 60_000);
    if (!printed(/^Ctrl-C/)) throw new Error(task.lines.join("\n"));
    if (env.REDIS_URL) await until(() => printed(/redis_ready/), "Redis to be ready");
  } catch (error) {
    await task[Symbol.asyncDispose]();
    throw error;
  }
  const [subscribe, publish] = task.lines.filter((line) => line.trim().startsWith("curl "));
  const origin = `http://127.0.0.1:${PORT}`;
  return { ...task, subscribe, publish, port: PORT, origin, url: `${origin}/.well-known/mercure` };
}
