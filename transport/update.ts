/** A message on its way to subscribers, as Mercure defines it. */
export interface Update {
  /** Tells an update from a {@link Gap}. */
  readonly kind: "update";
  /** The event ID, which a subscriber can resume from. */
  readonly id: string;
  /** The canonical topic, then any alternates. */
  readonly topics: readonly string[];
  /** The content. */
  readonly data: string;
  /** The SSE event type; empty for none. */
  readonly type: string;
  /** The SSE reconnection time in milliseconds; 0 for none. */
  readonly retry: number;
  /** Whether only subscribers with a grant on one of its topics receive it. */
  readonly private: boolean;
}

/** What a publisher gives to make an {@link Update}. */
export interface UpdateInit {
  /** The canonical topic, then any alternates: 1 to 1,000 of them. */
  topics: readonly string[];
  /**
   * The content.
   * @default {""}
   */
  data?: string;
  /** A unique event ID: not `earliest`, and not starting with `#`. Defaults to a `urn:uuid:`. */
  id?: string;
  /** The SSE event type. */
  type?: string;
  /** The SSE reconnection time in milliseconds. */
  retry?: number;
  /**
   * Restricts the update to subscribers with a grant on one of its topics.
   * @default {false}
   */
  private?: boolean;
}

/** The signal that updates may have been missed at this point of a subscription. */
export interface Gap {
  /** Tells a gap from an {@link Update}. */
  readonly kind: "gap";
  /**
   * The cause: the cursor is not in the history (`unknown_cursor`), entries were removed before
   * they were read (`trimmed`), more was owed than one replay may read (`history_limit`), or the
   * store restarted, failed over or was flushed (`epoch`).
   */
  readonly reason: "unknown_cursor" | "trimmed" | "history_limit" | "epoch";
  /** Whether the subscription's `resumedFrom` has shown this loss already. */
  readonly announced: boolean;
}
