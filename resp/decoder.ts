import { Aggregate, elementsOf, STREAMED } from "./_aggregate.ts";
import { Collector, Input } from "./_input.ts";
import { parseScalar, parseVerbatim } from "./_scalars.ts";
import { decodeText, quote } from "./_text.ts";
import * as wire from "./_wire.ts";
import { RespProtocolError, type RespProtocolErrorCode } from "./protocol_error.ts";
import { RespError, type RespValue } from "./values.ts";

const { ARRAY, BULK_STRING, CR, INTEGER, LF, PUSH, SIMPLE_STRING, ZERO } = wire;

/** Options for {@linkcode RespDecoder} and `RespDecoderStream`. */
export interface RespDecoderOptions {
  /**
   * Whether to copy each chunk. Bulk strings are views of the chunk that they came in, so with
   * `false` a chunk must never be changed once it has been provided.
   *
   * @default {true}
   */
  copy?: boolean;
  /**
   * The most bytes in a bulk, streamed or verbatim string.
   *
   * @default {536870912} 512 MiB, as in Redis
   */
  maxBulkLength?: number;
  /**
   * The most bytes in a simple string, an error of either kind, a number or a length.
   *
   * @default {1048576} 1 MiB
   */
  maxLineLength?: number;
  /**
   * The most elements in one array, set or push, or pairs in one map or attribute.
   *
   * @default {16777216}
   */
  maxElements?: number;
  /**
   * The most aggregates nested in one another.
   *
   * @default {512}
   */
  maxDepth?: number;
}

const DEFAULT_LIMITS = {
  maxBulkLength: 512 * 1024 * 1024,
  maxLineLength: 1024 * 1024,
  maxElements: 2 ** 24,
  maxDepth: 512,
};
type Limit = keyof typeof DEFAULT_LIMITS;

/** The longest line that the fast path reads: nine digits always make a small integer. */
const SHORT_LINE = 9;
const LENGTH = /^\d+$/;

/** Where the decoder stands within one element. `start` is the offset of its type byte. */
type Step =
  | { awaits: "type" }
  | { awaits: "line"; type: number; start: number }
  | { awaits: "payload"; type: number; start: number; length: number };
const BETWEEN_ELEMENTS: Step = { awaits: "type" };

/**
 * Turns bytes into RESP2 and RESP3 values, synchronously. The input may be split anywhere: the
 * values and errors are the same, and the time taken is linear in its size.
 *
 * @example
 * ```ts
 * import { RespDecoder } from "@respire/respire/resp";
 * import { deepStrictEqual } from "node:assert/strict";
 *
 * const decoder = new RespDecoder();
 * decoder.provide(new TextEncoder().encode("*2\r\n:1\r\n+O"));
 * deepStrictEqual(decoder.parse(), undefined);
 * decoder.provide(new TextEncoder().encode("K\r\n"));
 * deepStrictEqual(decoder.parse(), [1, "OK"]);
 * decoder.end();
 * ```
 */
export class RespDecoder {
  readonly #copy: boolean;
  readonly #limits = { ...DEFAULT_LIMITS };
  readonly #shortLine: number;

  #input = new Input();
  #step = BETWEEN_ELEMENTS;
  /** The innermost aggregate that is still open. */
  #open: Aggregate | undefined;
  /** The parts so far, while inside a streamed string. */
  #parts: Collector | undefined;
  /** Where the last whole value ended. */
  #offset = 0;
  /** Once set, it is thrown until `reset`: what follows a fault cannot be framed. */
  #error: RespProtocolError | undefined;

  /** Throws a `RangeError` if a limit is not a whole number from 0 up. */
  constructor(options: RespDecoderOptions = {}) {
    this.#copy = options.copy ?? true;
    for (const name of Object.keys(DEFAULT_LIMITS) as Limit[]) {
      const limit = options[name] ?? DEFAULT_LIMITS[name];
      if (!Number.isSafeInteger(limit) || limit < 0) {
        throw new RangeError(`Cannot use ${limit} as ${name}: expected a whole number from 0 up`);
      }
      this.#limits[name] = limit;
    }
    this.#shortLine = Math.min(SHORT_LINE, this.#limits.maxLineLength);
  }

  /** How many bytes the values returned so far took up: the offset at which the next one starts. */
  get offset(): number {
    return this.#offset;
  }

  /** Adds input. The caller may reuse `chunk` afterwards, unless `copy` is `false`. */
  provide(chunk: Uint8Array): void {
    if (!(chunk instanceof Uint8Array)) {
      throw new TypeError(`Cannot decode a chunk of type ${typeof chunk}: expected a Uint8Array`);
    }
    // Not `slice`, which on a Node.js Buffer makes no copy.
    this.#input.push(this.#copy ? new Uint8Array(chunk) : chunk);
  }

  /**
   * Gives the next value, or `undefined` if that needs more input. An error reply is a value.
   * Bad input throws a `RespProtocolError`, after every value before it, and again on each call.
   */
  parse(): RespValue | undefined {
    if (this.#error !== undefined) throw this.#error;
    const input = this.#input;
    while (input.fill()) {
      let value: RespValue | undefined;
      if (this.#step === BETWEEN_ELEMENTS && this.#parts === undefined) value = this.#readCommon();
      if (value === undefined) value = this.#readAny();
      if (value !== undefined) {
        this.#offset = input.offset;
        return value;
      }
    }
  }

  /**
   * Declares the input over, once `parse` has given `undefined`. Throws a `RespProtocolError` if it
   * stopped inside a value, and a `TypeError` if some of it has not been parsed yet.
   */
  end(): void {
    if (this.#error !== undefined) throw this.#error;
    if (this.#input.fill()) {
      throw new TypeError("Cannot end with input unread: call parse() until it gives undefined");
    }
    const { offset } = this.#input;
    if (offset === this.#offset) return;
    const step = this.#step;
    const type = step.awaits === "type" ? this.#open?.type : step.type;
    const inside = this.#parts ? "streamed string" : wire.TYPE_NAMES.get(type!);
    const where = `in the value that starts at byte ${this.#offset}`;
    this.#fail("truncated", offset, `the input ends with an unfinished ${inside}, ${where}`);
  }

  /** Drops all unread input, any partial value and any error, and counts offsets from 0 again. */
  reset(): void {
    this.#input = new Input();
    this.#step = BETWEEN_ELEMENTS;
    this.#open = this.#parts = this.#error = undefined;
    this.#offset = 0;
  }

  /**
   * The fast path: elements of the commonest types that are well formed, within the limits and whole
   * in this chunk. It stops ahead of anything else, so every error comes from `#readAny`.
   */
  #readCommon(): RespValue | undefined {
    const input = this.#input;
    const { bytes } = input;
    const limits = this.#limits;
    // Reading past the end would give the right answer, but makes V8 deoptimize the loop.
    const last = bytes.length - 1;
    while (input.position < last) {
      const type = bytes[input.position];
      const first = input.position + 1;
      const stop = Math.min(first + this.#shortLine, last);
      let at = first;
      let value: RespValue;

      if (type === SIMPLE_STRING) {
        value = "";
        for (; at < stop && bytes[at] > CR && bytes[at] < 0x80; at++) {
          value += String.fromCharCode(bytes[at]);
        }
        if (at >= last || bytes[at] !== CR || bytes[at + 1] !== LF) return;
        at += 2;
      } else {
        let number = 0;
        for (; at < stop && bytes[at] >= ZERO && bytes[at] <= ZERO + 9; at++) {
          number = number * 10 + (bytes[at] - ZERO);
        }
        if (at === first || at >= last || bytes[at] !== CR || bytes[at + 1] !== LF) return;
        at += 2;

        if (type === BULK_STRING) {
          const end = at + number;
          if (number > limits.maxBulkLength || end >= last) return;
          if (bytes[end] !== CR || bytes[end + 1] !== LF) return;
          value = new Uint8Array(input.buffer, input.byteOffset + at, number);
          at = end + 2;
        } else if (type === INTEGER) {
          value = number;
        } else if ((type === ARRAY || type === PUSH) && number > 0) {
          const open = new Aggregate(type, number, this.#open);
          if (number > limits.maxElements || open.depth > limits.maxDepth) return;
          this.#open = open;
          input.position = at;
          continue;
        } else return;
      }

      input.position = at;
      const whole = this.#place(value);
      if (whole !== undefined) return whole;
    }
  }

  /** Reads one element of any type, or as much of it as has arrived. */
  #readAny(): RespValue | undefined {
    const input = this.#input;
    if (this.#step.awaits === "type") {
      if (!input.fill()) return;
      const start = input.offset;
      const type = input.bytes[input.position++];
      this.#checkType(type, start);
      this.#step = { awaits: "line", type, start };
    }
    const step = this.#step;
    const bytes = step.awaits === "payload"
      ? input.read(step.length + 2)
      : input.readLine(this.#limits.maxLineLength + 2);
    if (bytes === undefined) return;
    this.#step = BETWEEN_ELEMENTS;
    const { type, start } = step as Exclude<Step, { awaits: "type" }>;
    const value = step.awaits === "payload"
      ? this.#onPayload(type, start, bytes)
      : this.#onLine(type, start, bytes);
    return value === undefined ? undefined : this.#place(value);
  }

  /** Puts a value in the open aggregate, closes those that it fills, and gives a top-level one. */
  #place(value: RespValue): RespValue | undefined {
    for (let open = this.#open; open !== undefined; open = this.#open = open.parent) {
      open.items[open.count++] = value;
      if (open.count !== open.length) {
        if (open.length === STREAMED) this.#checkStreamed(open);
        return;
      }
      value = open.toValue();
    }
    return value;
  }

  #checkStreamed(open: Aggregate): void {
    const count = open.type === wire.MAP ? Math.ceil(open.count / 2) : open.count;
    this.#checkLimit("maxElements", count, open.type, this.#input.offset);
  }

  #checkType(type: number, start: number): void {
    const inString = this.#parts !== undefined;
    const fits = type === wire.AGGREGATE_END
      ? !inString && this.#open?.length === STREAMED
      : wire.TYPE_NAMES.has(type) && inString === (type === wire.STRING_PART);
    if (fits) return;
    const wanted = inString ? '";" for the next part of a streamed string' : "the start of a value";
    this.#fail("malformed", start, `expected ${wanted}, found ${quote(Uint8Array.of(type))}`);
  }

  /** Gives the value that a line holds or completes, or `undefined` if it only opens one. */
  #onLine(type: number, start: number, line: Uint8Array): RespValue | undefined {
    const name = wire.TYPE_NAMES.get(type);
    if (line[line.length - 1] !== LF) {
      const limit = `maxLineLength (${this.#limits.maxLineLength})`;
      this.#fail("limit", start, `the ${name} has a line longer than ${limit}`);
    }
    if (line.length < 2 || line.indexOf(CR) !== line.length - 2) {
      this.#fail("malformed", start, `the ${name} has a CR or LF that is not part of a CRLF`);
    }
    const content = line.subarray(0, -2);
    const text = decodeText(content);

    switch (type) {
      case BULK_STRING:
      case wire.BLOB_ERROR:
      case wire.VERBATIM:
      case wire.STRING_PART:
        if (LENGTH.test(text)) return this.#openString(type, start, Number(text));
        if (type === BULK_STRING && text === "-1") return null;
        if (type !== BULK_STRING || text !== "?") break;
        this.#parts = new Collector();
        return;
      case ARRAY:
      case PUSH:
      case wire.SET:
      case wire.MAP:
      case wire.ATTRIBUTE:
        if (LENGTH.test(text)) return this.#openAggregate(type, start, Number(text));
        if (type === ARRAY && text === "-1") return null;
        if (type === PUSH || type === wire.ATTRIBUTE || text !== "?") break;
        return this.#openAggregate(type, start, STREAMED);
      default: {
        const isEnd = type === wire.AGGREGATE_END && text === "";
        const value = isEnd ? this.#closeStreamed(start) : parseScalar(type, text);
        if (value !== undefined) return value;
        this.#fail("malformed", start, `${quote(content)} is not a valid ${name}`);
      }
    }
    this.#fail("malformed", start, `${quote(content)} is not a valid ${name} length`);
  }

  #openString(type: number, start: number, length: number): Uint8Array | undefined {
    const parts = this.#parts;
    if (parts !== undefined && length === 0) {
      this.#parts = undefined;
      return parts.take();
    }
    // A blob error becomes a JavaScript string, which cannot be as long as a bulk string.
    const limit = type === wire.BLOB_ERROR ? "maxLineLength" : "maxBulkLength";
    this.#checkLimit(limit, length + (parts?.length ?? 0), type, start);
    this.#step = { awaits: "payload", type, start, length };
  }

  #onPayload(type: number, start: number, bytes: Uint8Array): RespValue | undefined {
    const length = bytes.length - 2;
    if (bytes[length] !== CR || bytes[length + 1] !== LF) {
      const after = `the ${length} bytes of the ${wire.TYPE_NAMES.get(type)} at byte ${start}`;
      const reason = `expected CRLF after ${after}, found ${quote(bytes.subarray(length))}`;
      this.#fail("malformed", this.#input.offset - 2, reason);
    }
    const payload = bytes.subarray(0, length);
    if (type === BULK_STRING) return payload;
    if (type === wire.BLOB_ERROR) return new RespError(payload);
    if (type === wire.VERBATIM) {
      return parseVerbatim(payload) ??
        this.#fail("malformed", start, 'the verbatim string opens with no format, such as "txt:"');
    }
    this.#parts!.append(payload, this.#limits.maxBulkLength);
  }

  #openAggregate(type: number, start: number, count: number): RespValue | undefined {
    this.#checkLimit("maxElements", count, type, start);
    const length = count === STREAMED ? STREAMED : elementsOf(type, count);
    const open = new Aggregate(type, length, this.#open);
    this.#checkLimit("maxDepth", open.depth, type, start);
    if (length === 0) return open.toValue();
    this.#open = open;
  }

  #closeStreamed(start: number): RespValue {
    const open = this.#open!;
    if (open.type === wire.MAP && open.count % 2 === 1) {
      this.#fail("malformed", start, "the streamed map ends after a key, with no value");
    }
    this.#open = open.parent;
    return open.toValue();
  }

  #checkLimit(limit: Limit, size: number, type: number, offset: number): void {
    const most = this.#limits[limit];
    if (size <= most) return;
    const name = wire.TYPE_NAMES.get(type);
    this.#fail(
      "limit",
      offset,
      `the ${name} needs a ${limit} of ${size}, and the limit is ${most}`,
    );
  }

  #fail(code: RespProtocolErrorCode, offset: number, reason: string): never {
    throw this.#error = new RespProtocolError(code, offset, reason);
  }
}
