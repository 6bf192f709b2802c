import { RespBigNumber, RespDouble, RespError, type RespValue, RespVerbatim } from "./values.ts";
import * as wire from "./_wire.ts";

const INTEGER = /^[+-]?\d+$/;
const DOUBLE = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;
const INFINITY = /^[+-]?inf$/i;
// Before 7.2, Redis sent whatever the C library prints for a NaN.
const NAN = /^[+-]?nan(\(\w*\))?$/i;
const VERBATIM_PREFIX = /^[ -~]{3}:$/;

/** The value of a one-line type, or `undefined` if `text` is not of that type. */
export function parseScalar(type: number, text: string): RespValue | undefined {
  switch (type) {
    case wire.SIMPLE_STRING:
      return text;
    case wire.SIMPLE_ERROR:
      return new RespError(text);
    case wire.INTEGER:
      return parseInteger(text);
    case wire.DOUBLE:
      return parseDouble(text);
    case wire.BIG_NUMBER:
      return INTEGER.test(text) ? new RespBigNumber(BigInt(text)) : undefined;
    case wire.BOOLEAN:
      return text === "t" ? true : text === "f" ? false : undefined;
    case wire.NULL:
      return text === "" ? null : undefined;
  }
}

function parseInteger(text: string): number | bigint | undefined {
  if (!INTEGER.test(text)) return undefined;
  const number = Number(text);
  // Adding zero turns -0 into 0.
  if (Number.isSafeInteger(number)) return number + 0;
  const big = BigInt(text);
  return wire.isInt64(big) ? big : undefined;
}

function parseDouble(text: string): RespDouble | undefined {
  if (DOUBLE.test(text)) return new RespDouble(Number(text));
  if (INFINITY.test(text)) return new RespDouble(text[0] === "-" ? -Infinity : Infinity);
  return NAN.test(text) ? new RespDouble(NaN) : undefined;
}

/** Splits a verbatim string's payload, or gives `undefined` if it opens with no format. */
export function parseVerbatim(payload: Uint8Array): RespVerbatim | undefined {
  const prefix = String.fromCharCode(...payload.subarray(0, wire.VERBATIM_PREFIX_LENGTH));
  if (!VERBATIM_PREFIX.test(prefix)) return undefined;
  return new RespVerbatim(prefix.slice(0, -1), payload.subarray(prefix.length));
}
