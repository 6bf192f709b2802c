// Runs any program as a user would, with none of the variables that configure a hub.
import { strictEqual } from "node:assert/strict";
import { cleanEnv, collectLines } from "../support/hub_process.ts";
import { until } from "../support/until.ts";

function command([program, ...args], { cwd, env }) {
  const options = cleanEnv({ DENO_NO_PROMPT: "1", ...env });
  // Inside a git hook these point at the checkout's own repository.
  for (const name of Object.keys(options.env)) {
    if (name.startsWith("GIT_")) delete options.env[name];
  }
  // An installed command looks `deno` up on the PATH.
  options.env.PATH = `${Deno.execPath().replace(/\/[^/]*$/, "")}:${options.env.PATH}`;
  const stdio = { stdin: "null", stdout: "piped", stderr: "piped" };
  return new Deno.Command(program, { args, cwd, ...options, ...stdio });
}

/** Runs a command to its end, which must be the exit code `code`. */
export async function run(words, { code = 0, ...options } = {}) {
  const result = await command(words, options).output();
  const [stdout, stderr] = [result.stdout, result.stderr].map((b) => new TextDecoder().decode(b));
  strictEqual(result.code, code, `${words.join(" ")}\n${stdout}${stderr}`);
  return { stdout, stderr };
}

/** Starts a command, and collects the lines of both its outputs. */
export function start(words, options = {}) {
  const child = command(words, options).spawn();
  const lines = [];
  let ended = false;
  const exited = Promise.all([
    child.status,
    collectLines(child.stdout, lines),
    collectLines(child.stderr, lines),
  ]).then(([{ code }]) => (ended = true, code));
  const signal = (name) => ended || child.kill(name);
  return {
    lines,
    exited,
    signal,
    /** Waits for a line that matches, and gives the match. */
    async prints(pattern) {
      const find = () => lines.map((line) => pattern.exec(line)).find(Boolean);
      await until(() => ended || find(), "", 60_000).catch(() => {});
      if (find()) return find();
      throw new Error(`${words.join(" ")} did not print ${pattern}:\n${lines.join("\n")}`);
    },
    async [Symbol.asyncDispose]() {
      await child[Symbol.asyncDispose]();
      await exited;
    },
  };
}
