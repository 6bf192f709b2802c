import { decodeText } from "../resp/_internal.ts";

/** Which subscription a message came by: `subscribe`, `psubscribe` or `ssubscribe`. */
export type MessageKind = "message" | "pmessage" | "smessage";

/** One Pub/Sub message. */
export class Message {
  /** Which subscription it came by. */
  readonly kind: MessageKind;
  /** The channel that it was published to, read as UTF-8. */
  readonly channel: string;
  /** The channel's exact bytes. Messages share them, so do not change them. */
  readonly channelBytes: Uint8Array;
  /** The pattern that matched, for a `pmessage`. */
  readonly pattern: string | undefined;
  /**
   * The exact bytes, which are never overwritten. They may be a view of a 64 KiB read buffer, so
   * `slice()` a small payload that you keep for long.
   */
  readonly payload: Uint8Array;

  /** Creates a message. A `Subscriber` does this for you. */
  constructor(
    kind: MessageKind,
    channel: string,
    channelBytes: Uint8Array,
    pattern: string | undefined,
    payload: Uint8Array,
  ) {
    this.kind = kind;
    this.channel = channel;
    this.channelBytes = channelBytes;
    this.pattern = pattern;
    this.payload = payload;
  }

  /** The payload, read as UTF-8. Invalid bytes become U+FFFD. */
  text(): string {
    return decodeText(this.payload);
  }

  /** The payload, parsed as JSON. Throws a `SyntaxError` if it is not. */
  json<T = unknown>(): T {
    return JSON.parse(this.text().replace(/^\uFEFF/, ""));
  }
}
