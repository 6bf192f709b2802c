import { setTimeout as delay } from "node:timers/promises";

/** Polls until `check` gives something truthy, and returns it. The limit only ends a failing test. */
export async function until(check, what = String(check), limit = 20_000) {
  const deadline = performance.now() + limit;
  for (;;) {
    const result = await check();
    if (result) return result;
    if (performance.now() > deadline) throw new Error(`Timed out waiting for ${what}`);
    await delay(10);
  }
}
