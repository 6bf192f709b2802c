import { deepStrictEqual, match, ok, strictEqual } from "node:assert/strict";
import { collectLines, ROOT } from "../support/hub_process.ts";

/** Runs `script` with the log's functions. Its standard error is read only when the test says. */
function run(script) {
  const source = `import { flushLog, log, logHubEvent } from "./cli/_log.ts"; ${script}`;
  const options = { args: ["eval", "-q", source], cwd: ROOT, stdout: "piped", stderr: "piped" };
  const child = new Deno.Command(Deno.execPath(), options).spawn();
  return Object.assign(child, {
    async entries() {
      const lines = [];
      await Promise.all([collectLines(child.stderr, lines), child.stdout.cancel(), child.status]);
      return lines.map((line) => JSON.parse(line));
    },
  });
}

const FLOOD = `for (let i = 0; i < 5000; i++) {
  log("info", "x".repeat(1000), { event: "flood" });
  if (i % 100 === 0) await new Promise((resolve) => setTimeout(resolve));
}`;

Deno.test("a log that nobody reads holds up neither the work nor the exit", async () => {
  const child = run(`${FLOOD} await flushLog(); Deno.exit(7);`);
  strictEqual((await child.status).code, 7);
  await Promise.all([child.stdout.cancel(), child.stderr.cancel()]);
});

Deno.test("a log that is read late counts the lines that it lost", async () => {
  const child = run(`${FLOOD} console.log("done");`);
  const reader = child.stdout.getReader();
  await reader.read();
  reader.releaseLock();
  const entries = await child.entries();
  const { event, count } = entries.pop();
  deepStrictEqual([event, entries.length + count], ["log_overflow", 5000]);
});

Deno.test("repeats of one reason are counted, and hide no other", async () => {
  const entries = await run(`
    for (const reason of [...Array(500).fill("expired"), "wrong_key"]) {
      logHubEvent({ kind: "refused", reason, message: "no" });
    }
    await flushLog();
    Deno.exit();`).entries();
  strictEqual(entries.length, 22);
  strictEqual(entries[20].reason, "wrong_key");
  const { event, of, reason, count } = entries[21];
  deepStrictEqual([event, of, reason, count], ["log_repeats", "refused", "expired", 480]);
});

Deno.test("an error is logged with its stack and its cause", async () => {
  const [{ error, stack, cause }] = await run(`
    logHubEvent({ kind: "error", error: new Error("outer", { cause: new TypeError("inner") }) });
    await flushLog();`).entries();
  deepStrictEqual([error, cause], ["outer", "TypeError: inner"]);
  match(stack, /\n +at /);
  ok(stack.includes("outer"));
});
