// Runs the program as a user does: in a process, with only the permissions that a test names.
import { cleanEnv, collectLines, MAIN, ROOT } from "../support/hub_process.ts";

function command(args, { env, permissions = ["-A"], cwd }, stdio) {
  return new Deno.Command(Deno.execPath(), {
    args: ["run", "--no-prompt", "--config", `${ROOT}deno.json`, ...permissions, MAIN, ...args],
    cwd,
    ...cleanEnv(env),
    ...stdio,
  });
}

/** What must never reach a terminal as it is. */
export const RAW_CONTROL = /(?!\n)[\p{Cc}\p{Bidi_Control}\u2028\u2029]/u;

const PIPES = { stdin: "piped", stdout: "piped", stderr: "piped" };

/** Runs to the end, with `input` as standard input. */
export async function respire(args, { input = "", ...options } = {}) {
  const child = command(args, options, PIPES).spawn();
  // The program may exit before it has read everything.
  const written = new Blob([input]).stream().pipeTo(child.stdin).catch(() => {});
  const [{ code, stdout, stderr }] = await Promise.all([child.output(), written]);
  const text = (bytes) => new TextDecoder().decode(bytes);
  return { code, stdout: text(stdout), stderr: text(stderr), bytes: stdout };
}

/** Starts the program, and leaves its standard input and output to the test. */
export function spawn(args, options = {}) {
  const child = command(args, options, PIPES).spawn();
  const notes = [];
  const exited = Promise.all([child.status, collectLines(child.stderr, notes)]);
  return {
    stdin: child.stdin,
    stdout: child.stdout,
    /** The lines of its standard error so far. */
    notes,
    code: exited.then(([{ code }]) => code),
    async [Symbol.asyncDispose]() {
      await child[Symbol.asyncDispose]();
      await exited;
      await Promise.allSettled([child.stdin.abort(), child.stdout.cancel()]);
    },
  };
}

/** Runs a bash script in which `respire` is the program, and other programs are the real ones. */
export async function shell(script, { cwd, env } = {}) {
  const define = 'respire() { "$DENO" run -q -A --config "${ROOT}deno.json" "$MAIN" "$@"; }';
  const { code, stdout, stderr } = await new Deno.Command("bash", {
    args: ["-c", `${define}\n${script}`],
    cwd,
    stdin: "null",
    ...cleanEnv({ DENO: Deno.execPath(), ROOT, MAIN, ...env }),
  }).output();
  const text = (bytes) => new TextDecoder().decode(bytes);
  return { code, stdout: text(stdout), stderr: text(stderr) };
}

/** A folder that is removed at the end of its scope, holding `files`. */
export function folder(files = {}) {
  const path = Deno.makeTempDirSync({ prefix: "respire-cli-" });
  for (const [name, text] of Object.entries(files)) Deno.writeTextFileSync(`${path}/${name}`, text);
  return { path, [Symbol.dispose]: () => Deno.removeSync(path, { recursive: true }) };
}
