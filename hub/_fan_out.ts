import { EventEncoder } from "./_event_encoder.ts";
import type { SubscriberStream } from "./_subscriber_stream.ts";

/** A turn of fewer writes than this is cheap, and the next may follow at once. */
const BUSY_WRITES = 64;
const MAX_REST = 20;

/** A stream's heartbeat comes in the last eighth of its idle time. */
const TICKS_PER_HEARTBEAT = 8;

/** Holds a node's streams, and gives those with something to write their turn together. */
export class FanOut {
  readonly streams = new Set<SubscriberStream>();
  readonly #encoder = new EventEncoder();
  readonly #heartbeat: number;
  /** A turn is scheduled exactly when this is not empty. */
  #due: SubscriberStream[] = [];
  #restUntil = 0;
  #restTimer: ReturnType<typeof setTimeout> | undefined;
  /** Runs only while there are streams, so an idle hub keeps no process alive. */
  #heartbeatTimer: ReturnType<typeof setInterval> | undefined;
  #onEmpty: (() => void) | undefined;

  constructor(heartbeat: number) {
    this.#heartbeat = heartbeat;
  }

  add(stream: SubscriberStream): void {
    this.streams.add(stream);
    if (this.#heartbeat === 0) return;
    this.#heartbeatTimer ??= setInterval(() => this.#beat(), this.#heartbeat / TICKS_PER_HEARTBEAT);
  }

  delete(stream: SubscriberStream): void {
    this.streams.delete(stream);
    if (this.streams.size > 0) return;
    clearInterval(this.#heartbeatTimer);
    this.#heartbeatTimer = undefined;
    if (this.#restTimer !== undefined) this.#turn();
    this.#onEmpty?.();
  }

  /** Resolves once no stream is left. For one caller. */
  empty(): Promise<void> {
    return new Promise((resolve) => this.streams.size > 0 ? this.#onEmpty = resolve : resolve());
  }

  /** Has the stream's `flush` called in the next turn. */
  schedule(stream: SubscriberStream): void {
    if (this.#due.push(stream) > 1) return;
    const rest = this.#restUntil - performance.now();
    if (rest > 0) this.#restTimer = setTimeout(this.#turn, rest);
    else queueMicrotask(this.#turn);
  }

  readonly #turn = (): void => {
    const due = this.#due;
    this.#due = [];
    clearTimeout(this.#restTimer);
    this.#restTimer = undefined;

    const start = performance.now();
    const date = Date.now();
    for (const stream of due) stream.flush(this.#encoder, start, date);
    this.#encoder.clear();
    if (due.length < BUSY_WRITES) return;
    // A write costs about the same for one event as for a hundred. Resting as long as the turn took
    // lets updates gather under load, and delays nothing otherwise.
    const end = performance.now();
    this.#restUntil = end + Math.min(end - start, MAX_REST);
  };

  #beat(): void {
    const now = performance.now();
    const idleSince = now - this.#heartbeat * (1 - 1 / TICKS_PER_HEARTBEAT);
    for (const stream of this.streams) if (stream.lastWrite <= idleSince) stream.beat(now);
  }
}
