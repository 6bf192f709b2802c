import { decodeText } from "./_text.ts";

/**
 * Anything that RESP can carry. A bulk string is a `Uint8Array` and a simple string is a `string`.
 * An integer is a `number`, or a `bigint` when it is not a safe integer.
 */
export type RespValue =
  | Uint8Array
  | string
  | number
  | bigint
  | boolean
  | null
  | RespValue[]
  | RespError
  | RespPush
  | RespMap
  | RespSet
  | RespDouble
  | RespBigNumber
  | RespVerbatim
  | RespAttributed;

/** One word of a command. Text is sent as UTF-8, and a number in decimal. */
export type RespArgument = string | Uint8Array | number | bigint;

/** An error reply. The decoder returns it as a value: it fails one command, not the stream. */
export class RespError extends Error {
  /** Always `"RespError"`. */
  override name = "RespError";
  /** The first word of the message, such as `ERR` or `WRONGTYPE`. */
  readonly code: string;
  readonly #blob: Uint8Array | undefined;

  /** Text makes a simple error. Bytes make a blob error, which may hold line breaks. */
  constructor(message: string | Uint8Array) {
    super(typeof message === "string" ? message : decodeText(message));
    this.code = this.message.split(/\s/, 1)[0];
    this.#blob = typeof message === "string" ? undefined : message;
  }

  /** The exact bytes of a blob error, or `undefined` for a simple error. */
  get blob(): Uint8Array | undefined {
    return this.#blob;
  }
}

/** Data that the server sent unasked, such as a Pub/Sub message in RESP3. */
export class RespPush {
  /** The kind of push, then its data. */
  readonly items: RespValue[];

  /** Wraps `items` without copying them. */
  constructor(items: RespValue[]) {
    this.items = items;
  }
}

/** A map. It is a list of pairs, since a `Map` would compare bulk string keys by identity. */
export class RespMap {
  /** The keys and values, in the order sent. */
  readonly entries: [RespValue, RespValue][];

  /** Wraps `entries` without copying them. */
  constructor(entries: [RespValue, RespValue][]) {
    this.entries = entries;
  }
}

/** A set. */
export class RespSet {
  /** The members, in the order sent, with any repeats. */
  readonly items: RespValue[];

  /** Wraps `items` without copying them. */
  constructor(items: RespValue[]) {
    this.items = items;
  }
}

/** A floating-point number, kept apart from an integer of the same value. */
export class RespDouble {
  /** The number, which may be infinite or `NaN`. */
  readonly value: number;

  /** Wraps `value`. */
  constructor(value: number) {
    this.value = value;
  }
}

/** An integer of any size. */
export class RespBigNumber {
  /** The number. */
  readonly value: bigint;

  /** Wraps `value`. */
  constructor(value: bigint) {
    this.value = value;
  }
}

/** Text meant to be shown as it is, such as the reply to `INFO` in RESP3. */
export class RespVerbatim {
  /** Three characters: `txt` for plain text, `mkd` for Markdown. */
  readonly format: string;
  /** The content, without its format. */
  readonly bytes: Uint8Array;

  /** Text is stored as UTF-8; bytes are not copied. */
  constructor(format: string, content: string | Uint8Array) {
    this.format = format;
    this.bytes = typeof content === "string" ? new TextEncoder().encode(content) : content;
  }

  /** The content, read as UTF-8. */
  text(): string {
    return decodeText(this.bytes);
  }
}

/** A value together with the attributes that were sent ahead of it. */
export class RespAttributed {
  /** Side information about the value, which a reader is free to ignore. */
  readonly attributes: RespMap;
  /** The value itself. */
  readonly value: RespValue;

  /** Attaches `attributes` to `value`. */
  constructor(attributes: RespMap, value: RespValue) {
    this.attributes = attributes;
    this.value = value;
  }
}
