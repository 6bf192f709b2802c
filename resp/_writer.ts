import type { RespArgument } from "./values.ts";
import { ARRAY, BULK_STRING, CR, LF, ZERO } from "./_wire.ts";

const encoder = new TextEncoder();
const EMPTY = new Uint8Array(0);

/** A type byte, ten digits and a CRLF. */
const LONGEST_HEADER = 13;
/** Below this length, a loop over ASCII text beats a call to `encodeInto`. */
const SHORT_TEXT = 48;
/** From this length, text is measured first: its worst case is three times its length. */
const LONG_TEXT = 16 * 1024;

/**
 * Encodes many commands into one growing buffer. Bytes that `take` gave away are never written
 * again, so they can wait on a socket while more commands are added.
 */
export class RespWriter {
  readonly #slabSize: number;
  /** From `#start` to `#end` are the bytes not yet taken. */
  #bytes = EMPTY;
  #start = 0;
  #end = 0;

  /** `slabSize` is the least that it allocates at a time, in bytes. */
  constructor(slabSize = 16 * 1024) {
    this.#slabSize = slabSize;
  }

  /** How many bytes wait to be taken. */
  get length(): number {
    return this.#end - this.#start;
  }

  /** Gives away the bytes that wait. */
  take(): Uint8Array<ArrayBuffer> {
    const taken = this.#bytes.subarray(this.#start, this.#end);
    this.#start = this.#end;
    // One large command must not pin its buffer for the life of a connection.
    if (this.#bytes.length > this.#slabSize) {
      this.#bytes = EMPTY;
      this.#start = this.#end = 0;
    }
    return taken;
  }

  /** Drops what was written since `length` had this value. */
  truncate(length: number): void {
    this.#end = this.#start + length;
  }

  /** Adds a command. If it throws a `TypeError`, nothing was added. */
  command(args: readonly RespArgument[]): void {
    // Redis does not answer an empty command, which would pair later replies with the wrong ones.
    if (!Array.isArray(args) || args.length === 0) {
      throw new TypeError("Cannot encode the command: expected an array of one or more arguments");
    }
    const before = this.length;
    this.header(ARRAY, args.length);
    for (let i = 0; i < args.length; i++) {
      const arg = args[i];
      if (typeof arg === "string" || arg instanceof Uint8Array) this.bulk(arg);
      else if (typeof arg === "number" || typeof arg === "bigint") this.bulk(String(arg));
      else {
        this.truncate(before);
        throw new TypeError(
          `Cannot encode argument ${i} of the command, which is ${typeName(arg)}: ` +
            "expected a string, Uint8Array, number or bigint",
        );
      }
    }
  }

  /** Adds a type byte, a length and a CRLF. */
  header(type: number, length: number): void {
    const digits = countDigits(length);
    this.#reserve(digits + 3);
    const bytes = this.#bytes;
    const first = this.#end;
    bytes[first] = type;
    this.#end += 1 + digits;
    for (let at = this.#end - 1; at > first; at--, length = Math.floor(length / 10)) {
      bytes[at] = ZERO + length % 10;
    }
    this.#endLine();
  }

  /** Adds a bulk string, or a payload of another `type` that is framed like one. */
  bulk(payload: string | Uint8Array, type: number = BULK_STRING): void {
    if (typeof payload === "string") {
      if (payload.length < LONG_TEXT) return this.#bulkText(payload, type);
      payload = encoder.encode(payload);
    }
    this.#reserve(LONGEST_HEADER + payload.length + 2);
    this.header(type, payload.length);
    this.raw(payload);
    this.#endLine();
  }

  /** Adds a one-line value. `text` must hold no CR or LF. */
  line(type: number, text: string): void {
    this.#reserve(1 + text.length * 3 + 2);
    this.#bytes[this.#end++] = type;
    this.#end += this.#putText(text, this.#end);
    this.#endLine();
  }

  /** Adds bytes that are already encoded. */
  raw(bytes: Uint8Array): void {
    this.#reserve(bytes.length);
    this.#bytes.set(bytes, this.#end);
    this.#end += bytes.length;
  }

  #bulkText(text: string, type: number): void {
    this.#reserve(LONGEST_HEADER + text.length * 3 + 2);
    // The text goes where it belongs if it is ASCII, and moves up if its length needs more digits.
    const guess = this.#end + countDigits(text.length) + 3;
    const length = this.#putText(text, guess);
    const place = this.#end + countDigits(length) + 3;
    if (place !== guess) this.#bytes.copyWithin(place, guess, guess + length);
    this.header(type, length);
    this.#end += length;
    this.#endLine();
  }

  /** Writes UTF-8 into room already reserved, and gives its length. */
  #putText(text: string, at: number): number {
    const bytes = this.#bytes;
    if (text.length < SHORT_TEXT) {
      let i = 0;
      for (; i < text.length && text.charCodeAt(i) < 0x80; i++) bytes[at + i] = text.charCodeAt(i);
      if (i === text.length) return i;
    }
    return encoder.encodeInto(text, bytes.subarray(at)).written;
  }

  #endLine(): void {
    this.#bytes[this.#end++] = CR;
    this.#bytes[this.#end++] = LF;
  }

  #reserve(room: number): void {
    if (this.#end + room <= this.#bytes.length) return;
    const { length } = this;
    const grown = new Uint8Array(Math.max(this.#slabSize, length * 2 + room));
    if (length > 0) grown.set(this.#bytes.subarray(this.#start, this.#end));
    this.#bytes = grown;
    this.#start = 0;
    this.#end = length;
  }
}

function countDigits(number: number): number {
  let digits = 1;
  for (let power = 10; power <= number; power *= 10) digits++;
  return digits;
}

/** Names a value's type for an error, and never its content, which may be a secret. */
export function typeName(value: unknown): string {
  if (value === null || value === undefined) return String(value);
  return `of type ${
    typeof value === "object" ? value.constructor?.name ?? "object" : typeof value
  }`;
}
