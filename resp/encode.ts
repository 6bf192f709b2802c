import * as wire from "./_wire.ts";
import { RespWriter, typeName } from "./_writer.ts";
import {
  type RespArgument,
  RespAttributed,
  RespBigNumber,
  RespDouble,
  RespError,
  RespMap,
  RespPush,
  RespSet,
  type RespValue,
  RespVerbatim,
} from "./values.ts";

/** Options for {@linkcode encode} and `RespEncoderStream`. */
export interface RespEncoderOptions {
  /**
   * How to write a null: `$-1` in version 2, `_` in version 3. Other types have one form only.
   *
   * @default {2}
   */
  protocol?: 2 | 3;
}

/** Deep enough for whatever the decoder accepts by default; it also stops a cycle. */
const MAX_DEPTH = 1024;
/** Work is done here and copied out, so that each result costs one allocation of its own size. */
const scratch = new RespWriter();

/**
 * Gives the bytes of one value. A `string` is a simple string, so use a `Uint8Array` for data and
 * {@linkcode encodeCommand} for a command. A `number` that is not a safe integer is written as a
 * double, and a `bigint` beyond 64 bits as a big number.
 *
 * Throws a `TypeError` for a simple string or simple error with CR or LF in it, and for anything
 * that is not a `RespValue`; a `RangeError` for nesting deeper than 1,024.
 *
 * @example
 * ```ts
 * import { encode } from "@respire/respire/resp";
 * import { strictEqual } from "node:assert/strict";
 *
 * const bytes = encode(["OK", 7, null], { protocol: 3 });
 * strictEqual(new TextDecoder().decode(bytes), "*3\r\n+OK\r\n:7\r\n_\r\n");
 * ```
 */
export function encode(value: RespValue, options?: RespEncoderOptions): Uint8Array<ArrayBuffer> {
  writeValue(scratch, value, protocolOf(options));
  return scratch.take().slice();
}

/**
 * Gives the bytes of a command: an array of bulk strings. Arguments may hold any bytes. Throws a
 * `TypeError` if there are none, or if one is of another type.
 *
 * @example
 * ```ts
 * import { encodeCommand } from "@respire/respire/resp";
 * import { strictEqual } from "node:assert/strict";
 *
 * const bytes = encodeCommand(["SELECT", 1]);
 * strictEqual(new TextDecoder().decode(bytes), "*2\r\n$6\r\nSELECT\r\n$1\r\n1\r\n");
 * ```
 */
export function encodeCommand(args: readonly RespArgument[]): Uint8Array<ArrayBuffer> {
  scratch.command(args);
  return scratch.take().slice();
}

export function protocolOf({ protocol = 2 }: RespEncoderOptions = {}): 2 | 3 {
  if (protocol === 2 || protocol === 3) return protocol;
  throw new RangeError(`Cannot encode for protocol ${protocol}: expected the number 2 or 3`);
}

/** Adds one value. If it throws, nothing was added. */
export function writeValue(writer: RespWriter, root: RespValue, protocol: 2 | 3): void {
  const before = writer.length;
  try {
    write(root, 0);
  } catch (error) {
    writer.truncate(before);
    throw error;
  }

  function write(value: RespValue, depth: number): void {
    if (value instanceof Uint8Array) writer.bulk(value);
    else if (Array.isArray(value)) writeItems(wire.ARRAY, value, depth);
    else if (value instanceof RespPush) writeItems(wire.PUSH, value.items, depth);
    else if (value instanceof RespSet) writeItems(wire.SET, value.items, depth);
    else if (value instanceof RespMap) writeEntries(wire.MAP, value, depth);
    else if (value instanceof RespAttributed) {
      writeEntries(wire.ATTRIBUTE, value.attributes, depth);
      write(value.value, depth + 1);
    } else if (value !== null) writeScalar(writer, value);
    else if (protocol === 2) writer.line(wire.BULK_STRING, "-1");
    else writer.line(wire.NULL, "");
  }

  function writeItems(type: number, items: RespValue[], depth: number): void {
    open(type, items.length, depth);
    for (const item of items) write(item, depth + 1);
  }

  function writeEntries(type: number, { entries }: RespMap, depth: number): void {
    open(type, entries.length, depth);
    for (const [key, value] of entries) {
      write(key, depth + 1);
      write(value, depth + 1);
    }
  }

  function open(type: number, length: number, depth: number): void {
    if (depth >= MAX_DEPTH) {
      throw new RangeError(`Cannot encode a value nested over ${MAX_DEPTH} deep, or inside itself`);
    }
    writer.header(type, length);
  }
}

function writeScalar(writer: RespWriter, value: RespValue): void {
  if (typeof value === "string") writeText(writer, wire.SIMPLE_STRING, value);
  else if (typeof value === "boolean") writer.line(wire.BOOLEAN, value ? "t" : "f");
  else if (typeof value === "number") {
    if (Number.isSafeInteger(value)) writer.line(wire.INTEGER, String(value));
    else writer.line(wire.DOUBLE, formatDouble(value));
  } else if (typeof value === "bigint") {
    writer.line(wire.isInt64(value) ? wire.INTEGER : wire.BIG_NUMBER, String(value));
  } else if (value instanceof RespDouble) writer.line(wire.DOUBLE, formatDouble(value.value));
  else if (value instanceof RespBigNumber) writeText(writer, wire.BIG_NUMBER, String(value.value));
  else if (value instanceof RespVerbatim) writeVerbatim(writer, value);
  else if (value instanceof RespError) {
    if (value.blob) writer.bulk(value.blob, wire.BLOB_ERROR);
    else writeText(writer, wire.SIMPLE_ERROR, value.message);
  } else throw new TypeError(`Cannot encode a value that is ${typeName(value)}: not a RespValue`);
}

function writeText(writer: RespWriter, type: number, text: string): void {
  // A line break would end the value early, and let the rest pass for other values.
  if (/[\r\n]/.test(text)) {
    const name = wire.TYPE_NAMES.get(type);
    throw new TypeError(`Cannot encode a ${name} with CR or LF in it: give such text as bytes`);
  }
  writer.line(type, text);
}

function writeVerbatim(writer: RespWriter, { format, bytes }: RespVerbatim): void {
  if (!/^[ -~]{3}$/.test(format)) {
    const seen = JSON.stringify(format);
    throw new TypeError(`Cannot encode the verbatim format ${seen}: expected 3 ASCII characters`);
  }
  const payload = new Uint8Array(wire.VERBATIM_PREFIX_LENGTH + bytes.length);
  new TextEncoder().encodeInto(`${format}:`, payload);
  payload.set(bytes, wire.VERBATIM_PREFIX_LENGTH);
  writer.bulk(payload, wire.VERBATIM);
}

/** A double as RESP3 spells it. */
export function formatDouble(value: number): string {
  if (Number.isFinite(value)) return Object.is(value, -0) ? "-0" : String(value);
  return value === Infinity ? "inf" : value === -Infinity ? "-inf" : "nan";
}
