// `deno task chaos [--seed N] [--updates N] [--faults N]`: a long run, and its figures.
import { parseArgs } from "node:util";
import { check } from "./checker.ts";
import { STORE_FAULTS } from "./faults.ts";
import { runChaos } from "./run_chaos.ts";

const { values } = parseArgs({
  options: {
    seed: { type: "string", default: "1" },
    updates: { type: "string", default: "100000" },
    faults: { type: "string", default: "120" },
  },
});
for (const [name, value] of Object.entries(values)) {
  if (/^[1-9]\d*$/.test(value)) continue;
  console.error(`--${name} must be a whole number above 0, not ${JSON.stringify(value)}`);
  Deno.exit(2);
}

const start = performance.now();
const history = await runChaos({
  seed: Number(values.seed),
  updates: Number(values.updates),
  faults: Number(values.faults),
  onFault(name, { faults, updates }) {
    console.error(
      `fault ${faults.length} of ${values.faults}, at update ${updates.length}: ${name}`,
    );
  },
});
const { updates, subscribers, faults, firstLossAt } = history;
const items = subscribers.flatMap((subscriber) => subscriber.items);
const gaps = items.filter((item) => "gapAt" in item);
const breaches = check(history);
console.table({
  seconds: Math.round((performance.now() - start) / 1000),
  "updates acknowledged": updates.filter((update) => update.id).length,
  "  before any loss of data": updates.filter((update) => update.sentAt < firstLossAt).length,
  "  after a retry": updates.filter((update) => update.tries > 1).length,
  faults: faults.length,
  "  that cost data": faults.filter((name) => name in STORE_FAULTS).length,
  deliveries: items.length - gaps.length,
  reconnects: subscribers.reduce((sum, subscriber) => sum + subscriber.connects - 1, 0),
  "gap signals": gaps.length,
  "  while only links had failed": gaps.filter((gap) => gap.gapAt < firstLossAt).length,
  "breaches of the promise": breaches.length,
});
if (breaches.length > 0) console.table(breaches.slice(0, 20));
Deno.exit(breaches.length > 0 ? 1 : 0);
