import { EARLIEST } from "../_position.ts";
import { toUpdate } from "../_validate.ts";
import type { Presence, SubscriberInfo, SubscriberList } from "../transport.ts";
import type { Update, UpdateInit } from "../update.ts";
import { decodeRow, parseJson } from "./_format.ts";
import { serialize } from "./_serialize.ts";
import type { Store } from "./_store.ts";
import { LEASE, RELEASE } from "./_scripts.ts";
import type { Writer } from "./_writer.ts";

const SCAN_COUNT = 256;

/** A subscriber as it is stored, with what another node needs to report it gone. */
interface StoredPresence {
  readonly data: unknown;
  readonly left: UpdateInit[];
}

type LeaseReply = [epoch: string, oldEnd: number, newEnd: number, dead: string[]];

export interface RosterOptions {
  readonly node: string;
  readonly leaseTime: number;
  readonly store: Store;
  readonly writer: Writer;
  onError(error: Error): void;
}

/**
 * Keeps this node's subscribers in Redis under a lease, and reports those of dead nodes gone. Each
 * event is stored in one step with the change to its record, so it is sent once whoever tries.
 */
export class Roster {
  /** Callers share a scan, so a storm of them costs one at a time. */
  readonly list: () => Promise<SubscriberList> = serialize(() => this.#list());
  readonly #options: RosterOptions;
  readonly #key: string;
  /** The truth, which Redis is brought back to whenever it may differ. */
  readonly #local = new Map<string, Presence>();
  #inUse = false;
  #mayDiffer = false;
  /** What the last renewal gave. Finding anything else means that records may have gone. */
  #lease: { epoch: string; end: number; renewed: number } | undefined;
  #dead: string[] = [];
  #reapFrom = 0;

  constructor(options: RosterOptions) {
    this.#options = options;
    this.#key = options.store.keys.presence(options.node);
  }

  /** Never rejects: what Redis misses now, `repair` makes good. */
  async join(presence: Presence): Promise<void> {
    this.#inUse = true;
    this.#local.set(presence.id, presence);
    await this.#register(presence).catch(() => this.#mayDiffer = true);
  }

  leave({ id, left }: Presence): void {
    this.#local.delete(id);
    this.#options.writer.write(left.map(toUpdate), { kind: "leave", key: this.#key, name: id })
      .catch(() => this.#mayDiffer = true);
  }

  async #list(): Promise<SubscriberList> {
    const { store } = this.#options;
    // The cursor is read first, so that a change during the scan is replayed after it.
    const [newest] = await store.command<[string, string[]][]>(
      ["XREVRANGE", store.keys.stream, "+", "-", "COUNT", "1"],
    );
    const data = newest?.[1][newest[1].indexOf("data") + 1];
    const lastEventId = (newest && decodeRow([newest[0], data, "", ""]).update?.id) ?? EARLIEST;
    const subscribers = new Map<string, SubscriberInfo>();
    for (
      const node of await store.command<string[]>([
        "ZRANGEBYSCORE",
        store.keys.nodes,
        "-inf",
        "+inf",
      ])
    ) {
      for await (const records of this.#scan(node)) {
        for (const [id, record] of records) {
          if (record) subscribers.set(id, { id, data: record.data });
        }
      }
    }
    return { lastEventId, subscribers: [...subscribers.values()] };
  }

  async renew(): Promise<void> {
    const { store, node, leaseTime } = this.#options;
    const [epoch, oldEnd, end, dead] = await store.run<LeaseReply>(LEASE, {
      keys: [store.keys.nodes],
      args: [node, this.#inUse ? `${leaseTime}` : "0"],
    });
    const renewed = performance.now();
    const last = this.#lease;
    this.#mayDiffer ||= this.#inUse && (epoch !== last?.epoch || oldEnd !== last.end || !oldEnd);
    // After an outage every lease has lapsed, and a new node cannot know that there was none. The
    // other nodes get the time to come back too.
    if (!last || renewed - last.renewed > leaseTime / 2) this.#reapFrom = renewed + leaseTime;
    this.#lease = { epoch, end, renewed };
    this.#dead = renewed < this.#reapFrom ? [] : dead;
  }

  /** Acts on what the last renewal found. It may take long, so renewals do not wait for it. */
  async repair(): Promise<void> {
    for (const node of this.#dead.splice(0)) await this.#reap(node);
    if (!this.#mayDiffer) return;
    this.#mayDiffer = false;
    try {
      await this.#reconcile();
    } catch (error) {
      this.#mayDiffer = true;
      throw error;
    }
  }

  /** Gives up the lease. If records are left, it lapses instead, and another node reports them. */
  async close(): Promise<void> {
    const { store, node } = this.#options;
    if (this.#inUse && !store.failure) await this.#release(node, "own").catch(() => {});
  }

  #register({ id, data, joined, left }: Presence): Promise<unknown> {
    const value = JSON.stringify({ data, left });
    const guard = { kind: "join", key: this.#key, name: id, value } as const;
    return this.#options.writer.write(joined.map(toUpdate), guard);
  }

  async #reconcile(): Promise<void> {
    const { writer, node } = this.#options;
    const missing = new Set(this.#local.keys());
    for await (const records of this.#scan(node)) {
      await Promise.all(records.map(([name, record]) => {
        missing.delete(name);
        if (this.#local.has(name)) return undefined;
        return writer.write(this.#farewell(record), { kind: "leave", key: this.#key, name });
      }));
    }
    const ids = [...missing];
    for (let at = 0; at < ids.length; at += SCAN_COUNT) {
      const present = ids.slice(at, at + SCAN_COUNT).flatMap((id) => this.#local.get(id) ?? []);
      await Promise.all(present.map((presence) => this.#register(presence)));
    }
  }

  async #reap(node: string): Promise<void> {
    const { writer, store } = this.#options;
    const key = store.keys.presence(node);
    for await (const records of this.#scan(node)) {
      await Promise.all(
        records.map(([name, record]) =>
          writer.write(this.#farewell(record), { kind: "reap", key, name, value: node })
        ),
      );
    }
    await this.#release(node, "lapsed");
  }

  /** A record that cannot be read is still removed, or it would be met at every check. */
  #farewell(record: StoredPresence | undefined): Update[] {
    try {
      return record!.left.map(toUpdate);
    } catch {
      this.#options.onError(new Error("Dropped a subscriber's record that is not valid"));
      return [];
    }
  }

  #release(node: string, why: "own" | "lapsed"): Promise<unknown> {
    const { store } = this.#options;
    const keys = [store.keys.nodes, store.keys.presence(node)];
    return store.run(RELEASE, { keys, args: [node, why] });
  }

  async *#scan(node: string): AsyncGenerator<[string, StoredPresence | undefined][]> {
    const { store } = this.#options;
    let cursor = "0";
    do {
      const [next, fields] = await store.command<[string, string[]]>(
        ["HSCAN", store.keys.presence(node), cursor, "COUNT", `${SCAN_COUNT}`],
      );
      cursor = next;
      yield Array.from(
        { length: fields.length / 2 },
        (_, i) => [fields[2 * i], parseJson<StoredPresence>(fields[2 * i + 1])],
      );
    } while (cursor !== "0");
  }
}
