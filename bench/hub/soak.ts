// Holds many subscribers under load, and shows the hub's memory as the minutes pass.
import { printTable } from "../support/figures.ts";
import { load } from "./sseload.ts";
import { startRespire } from "./targets.ts";

const RATE = 1000;
/** How far the last minute's floor may lie above that of the middle one. */
const MAX_GROWTH = 1.05;

/** Throws if a delivery is missing, or if memory is not flat. */
export async function soak(minutes: number): Promise<void> {
  await using target = await startRespire();
  const samples: number[] = [];
  const sampler = setInterval(() => {
    const status = Deno.readTextFileSync(`/proc/${target.pids[0]}/status`);
    samples.push(Number(/VmRSS:\s*(\d+)/.exec(status)![1]) / 1024);
    if (samples.length % 60 === 0) console.error(`Minute ${samples.length / 60} of ${minutes}`);
  }, 1000);
  const { subscribers, delivered, p99_ms } = await load(target, {
    subscribers: 15_000,
    topics: 1500,
    publishers: 16,
    rate: RATE,
    updates: RATE * 60 * minutes,
    timeout: 120 * minutes + 60,
  }).finally(() => clearInterval(sampler));

  // A collected heap is a sawtooth, so a leak shows in the floor.
  const spans = Array.from({ length: minutes }, (_, i) => samples.slice(i * 60, (i + 1) * 60));
  const floors = spans.map((span) => Math.min(...span));
  printTable([
    ["Minute", ...spans.map((_, i) => i + 1)],
    ["Least resident MiB", ...floors],
    ["Most", ...spans.map((span) => Math.max(...span))],
  ]);
  console.log(`\n${subscribers} subscribers got all ${delivered} deliveries, p99 ${p99_ms} ms.`);
  if (floors.at(-1)! > floors[minutes >> 1] * MAX_GROWTH) throw new Error("Memory is not flat");
}
