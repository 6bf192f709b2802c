// Holds many subscribers under load, and shows the hub's memory as the minutes pass.
import { printTable } from "../support/figures.ts";
import { load } from "./sseload.ts";
import { startRespire } from "./targets.ts";

const RATE = 1000;

export async function soak(minutes: number): Promise<void> {
  await using target = await startRespire();
  const samples: number[] = [];
  const sampler = setInterval(() => {
    const status = Deno.readTextFileSync(`/proc/${target.pids[0]}/status`);
    samples.push(Number(/VmRSS:\s*(\d+)/.exec(status)![1]) / 1024);
    console.error(`Minute ${samples.length} of ${minutes}: ${Math.round(samples.at(-1)!)} MiB`);
  }, 60_000);
  const figures = await load(target, {
    subscribers: 15_000,
    topics: 1500,
    publishers: 16,
    rate: RATE,
    updates: RATE * 60 * minutes,
    timeout: 120 * minutes + 60,
  }).finally(() => clearInterval(sampler));
  printTable([["Minute", ...samples.map((_, i) => i + 1)], ["Resident MiB", ...samples]]);
  const { subscribers, delivered, dropped, p99_ms } = figures;
  console.log(
    `\n${subscribers} subscribers: ${delivered} deliveries, ${dropped} dropped, p99 ${p99_ms} ms`,
  );
}
