import { isAfter } from "./_position.ts";
import type { Update } from "./update.ts";

/** One item of the history. */
export interface Entry {
  readonly position: string;
  /** The position before this one. A reader that stands anywhere else has missed something. */
  readonly prev: string;
  /** Missing if the Go module wrote the entry. */
  readonly epoch: string | undefined;
  /** Missing if the entry cannot be read. It still holds its place in the order. */
  readonly update: Update | undefined;
  /** Roughly its bytes in memory. */
  readonly size: number;
}

/** A stretch of history: every entry that is kept after the position `after`, up to the last. */
export interface Page {
  readonly after: string;
  readonly entries: readonly Entry[];
}

export const PAGE_LENGTH = 256;

/** A stretch of history in memory, which grows at one end and shrinks at the other. */
export class Run {
  /** Slots before `#head` are dropped, and hold nothing. */
  #entries: (Entry | undefined)[];
  #head = 0;
  #after: string;
  #size = 0;

  constructor({ after, entries }: Page) {
    this.#after = after;
    this.#entries = [];
    for (const entry of entries) this.push(entry);
  }

  get after(): string {
    return this.#after;
  }

  get first(): Entry | undefined {
    return this.#entries[this.#head];
  }

  get last(): Entry | undefined {
    return this.#entries.at(-1);
  }

  get length(): number {
    return this.#entries.length - this.#head;
  }

  get size(): number {
    return this.#size;
  }

  push(entry: Entry): void {
    this.#entries.push(entry);
    this.#size += entry.size;
  }

  /** Drops the oldest entry, of which there must be one. */
  shift(): Entry {
    const entry = this.#entries[this.#head]!;
    this.#entries[this.#head++] = undefined;
    this.#after = entry.position;
    this.#size -= entry.size;
    if (this.#head > this.length) {
      this.#entries = this.#entries.slice(this.#head);
      this.#head = 0;
    }
    return entry;
  }

  /** The entries that follow a position, if this run has the first of them. */
  pageAfter(position: string): Page | undefined {
    if (isAfter(this.#after, position)) return undefined;
    const start = this.#indexAfter(position);
    if (start === this.#entries.length) return undefined;
    return { after: position, entries: this.#entries.slice(start, start + PAGE_LENGTH) as Entry[] };
  }

  /** The entries that end at a position, if this run reaches it. */
  pageUpTo(position: string): Page | undefined {
    const last = this.last;
    if (!last || !isAfter(position, this.#after) || isAfter(position, last.position)) {
      return undefined;
    }
    const end = this.#indexAfter(position);
    const start = Math.max(this.#head, end - PAGE_LENGTH);
    return {
      after: start === this.#head ? this.#after : this.#entries[start - 1]!.position,
      entries: this.#entries.slice(start, end) as Entry[],
    };
  }

  #indexAfter(position: string): number {
    let low = this.#head;
    let high = this.#entries.length;
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (isAfter(this.#entries[middle]!.position, position)) high = middle;
      else low = middle + 1;
    }
    return low;
  }
}
