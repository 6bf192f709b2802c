import { equal, ok } from "node:assert/strict";
import { fileURLToPath } from "node:url";

const path = (name) => fileURLToPath(new URL(name, import.meta.url));

for (const front of ["fetch", "node:http"]) {
  Deno.test(`5,000 aborted connects with new patterns leave nothing behind (${front})`, async () => {
    const flags = ["-A", "--no-check", "--v8-flags=--expose-gc", "--config", path("../deno.json")];
    const args = ["run", ...flags, path("churn.ts"), front];
    const { stdout } = await new Deno.Command(Deno.execPath(), { args, stderr: "inherit" })
      .output();
    const { heaps, connected, present, errors } = JSON.parse(new TextDecoder().decode(stdout));
    equal(connected + present + errors, 0);
    // One stream that stayed would hold several KB.
    ok((heaps.at(-1) - heaps[1]) / 3000 < 500, `The heap grew: ${heaps}`);
  });
}
