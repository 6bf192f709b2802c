import { attempt } from "./matcher.ts";

const TURN_MS = 10;
/** Less than this is not worth a callback to forget it. */
const TRIFLE_MS = 1;

/** Limits the time that one turn of the event loop gives to subscribers' patterns. */
export class MatchBudget {
  #used = 0;

  get spent(): boolean {
    return this.#used > TURN_MS;
  }

  test(test: (topic: string) => boolean, topic: string): boolean {
    const before = this.#used;
    const start = performance.now();
    const selected = attempt(test, topic);
    this.#used += performance.now() - start;
    if (before <= TRIFLE_MS && this.#used > TRIFLE_MS) setImmediate(() => this.#used = 0);
    return Boolean(selected);
  }
}
