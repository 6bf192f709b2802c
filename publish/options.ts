/** A message on its way out. */
export interface OutgoingMessage {
  /** The channel. Text is sent as UTF-8. */
  channel: string | Uint8Array;
  /** The payload. Text is sent as UTF-8. Bytes are copied, so you may reuse them at once. */
  payload: string | Uint8Array;
  /**
   * Uses `SPUBLISH`, which needs Redis 7 and reaches `ssubscribe` only.
   * @default {false}
   */
  sharded?: boolean;
}

/** Options for one fire-and-forget message. */
export interface SendOptions {
  /**
   * Uses `SPUBLISH`, which needs Redis 7 and reaches `ssubscribe` only.
   * @default {false}
   */
  sharded?: boolean;
}

/** Options for one confirmed message. */
export interface PublishOptions extends SendOptions {
  /**
   * Rejects the call with the signal's reason. A message that still waits for a server is withdrawn.
   * One that a connection has taken, as an open one does during the call, may be published anyway.
   */
  signal?: AbortSignal;
}

/** Options for `flush`. */
export interface FlushOptions {
  /** Rejects the call with the signal's reason. The messages stay on their way. */
  signal?: AbortSignal;
}

/** Limits on the messages that Redis has not confirmed yet, and who hears of the lost ones. */
export interface QueueOptions {
  /**
   * How many messages may be unconfirmed. Past it, `publish` rejects and `send` drops.
   * @default {250000}
   */
  maxQueueLength?: number;
  /**
   * The same in bytes of channels and payloads, where text counts by its `length`. An empty queue
   * takes a message of any size.
   * @default {67108864}
   */
  maxQueueBytes?: number;
  /**
   * Called for each message of `send` that Redis did not confirm. If the error has
   * `outcomeUnknown`, it may have been delivered all the same. Without this, `onError` is called.
   */
  onDrop?: (error: Error, message: OutgoingMessage) => unknown;
  /** Called with the errors that have no other taker. */
  onError?: (error: Error) => unknown;
}
