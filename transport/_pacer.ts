import { setImmediate } from "node:timers/promises";

const SLICE_MS = 4;

/** Makes replays take turns in short slices, so that thousands at once do not starve the sockets. */
export class Pacer {
  #lastTurn: Promise<void> = Promise.resolve();
  #sliceEnd = 0;

  /** Whether the turn in progress should end. */
  get spent(): boolean {
    return performance.now() > this.#sliceEnd;
  }

  /** Resolves in the order of the calls, and lets I/O run whenever a slice is spent. */
  turn(): Promise<void> {
    return this.#lastTurn = this.#lastTurn.then(async () => {
      if (!this.spent) return;
      await setImmediate();
      this.#sliceEnd = performance.now() + SLICE_MS;
    });
  }
}
