import type { Archive, Extent, Feed } from "../_feed.ts";
import { type Page, Run } from "../_run.ts";
import type { Follower } from "./_follower.ts";
import type { Store } from "./_store.ts";
import { LOCATE } from "./_scripts.ts";
import { serialize } from "./_serialize.ts";
import type { StreamPage, StreamReader } from "./_stream_reader.ts";

const MAX_LOOKUPS_PER_CALL = 128;
const MAX_CACHED_PAGES = 64;

type LocateReply = [epoch: string, first: string, last: string, marks: string[][]];

export interface StreamArchiveOptions {
  readonly store: Store;
  readonly reader: StreamReader;
  readonly follower: Follower;
}

/**
 * The stream, as replays see it. Subscribers that reconnect together share their lookups and their
 * pages, and only one page is asked for at a time, so they cannot crowd out the node's writes.
 */
export class StreamArchive implements Archive {
  readonly #feed: Feed;
  readonly #options: StreamArchiveOptions;
  readonly #lookUp = serialize(() => this.#locateWanted());
  /** The event IDs for the next lookup. The empty one asks for the extent alone. */
  #wanted = new Set<string>();
  /** Newest first, and all read in `#cachedEpoch`. */
  #cache: Run[] = [];
  #cachedEpoch = "";
  #reading: Promise<unknown> | undefined;

  constructor(feed: Feed, options: StreamArchiveOptions) {
    this.#feed = feed;
    this.#options = options;
  }

  async locate(id: string = ""): Promise<Extent> {
    this.#wanted.add(id);
    return (await this.#lookUp()).get(id)!;
  }

  pageAfter(position: string): Promise<Page> {
    return this.#page((run) => run.pageAfter(position), () => this.#options.reader.after(position));
  }

  pageUpTo(position: string): Promise<Page> {
    return this.#page((run) => run.pageUpTo(position), () => this.#options.reader.upTo(position));
  }

  /** Frees the cached pages. */
  forget(): void {
    this.#cache = [];
  }

  async #locateWanted(): Promise<Map<string, Extent>> {
    const { store, follower } = this.#options;
    const ids = [...this.#wanted];
    this.#wanted = new Set();
    const extents = new Map<string, Extent>();
    while (extents.size < ids.length) {
      const args = ids.slice(extents.size, extents.size + MAX_LOOKUPS_PER_CALL);
      const [epoch, first, last, marks] = await store.run<LocateReply>(LOCATE, { args });
      // A client may come from a node that is further on than this one.
      await follower.reach({ epoch, position: last });
      if (epoch !== this.#feed.epoch) continue;
      for (const [i, [position, itsEpoch]] of marks.entries()) {
        const found = position ? { epoch: itsEpoch, position } : undefined;
        extents.set(args[i], { first: first || undefined, last, found });
      }
    }
    return extents;
  }

  async #page(
    find: (run: Run) => Page | undefined,
    read: () => Promise<StreamPage>,
  ): Promise<Page> {
    for (;;) {
      if (this.#cachedEpoch !== this.#feed.epoch) this.forget();
      for (const run of this.#cache) {
        const page = find(run);
        if (page) return page;
      }
      if (this.#reading) {
        await this.#reading;
        continue;
      }
      const reading = this.#reading = this.#readAndCache(read)
        .finally(() => this.#reading = undefined);
      const page = await reading;
      if (page) return page;
    }
  }

  /** Gives nothing if the page is of another epoch than the feed, once the feed has moved on. */
  async #readAndCache(read: () => Promise<StreamPage>): Promise<Page | undefined> {
    const page = await read();
    if (page.epoch !== this.#feed.epoch) {
      await this.#options.follower.sync();
      return undefined;
    }
    if (this.#cachedEpoch !== page.epoch) this.forget();
    this.#cachedEpoch = page.epoch;
    this.#cache = [new Run(page), ...this.#cache.slice(0, MAX_CACHED_PAGES - 1)];
    return page;
  }
}
