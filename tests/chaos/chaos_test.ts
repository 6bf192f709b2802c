import { deepStrictEqual, ok } from "node:assert/strict";
import { check } from "./checker.ts";
import { runChaos } from "./run_chaos.ts";

Deno.test("three hubs keep the promise through a short run of faults", async () => {
  const history = await runChaos({ seed: 1, updates: 3000, faults: 20 });
  deepStrictEqual(check(history).slice(0, 10), []);
  for (const { items } of history.subscribers) {
    ok(items.some((item) => "gapAt" in item), "the faults cost data");
    ok(items.length > 500, "and the subscribers got updates");
  }
});
