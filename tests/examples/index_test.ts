import { deepStrictEqual } from "node:assert/strict";
import { run } from "../package/_process.ts";
import { ROOT } from "../support/hub_process.ts";

Deno.test("The examples type-check", async () => {
  await run(["deno", "check", "."], { cwd: `${ROOT}examples` });
});

Deno.test("The examples' index lists each one, in order", async () => {
  const names = await Array.fromAsync(Deno.readDir(`${ROOT}examples`), ({ name }) => name);
  const index = await Deno.readTextFile(`${ROOT}examples/README.md`);
  deepStrictEqual(index.match(/(?<=\]\()\d[^/)]+/g), names.filter((n) => /^\d/.test(n)).sort());
});
