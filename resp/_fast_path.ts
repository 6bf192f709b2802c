// Most of what Redis sends is a few types, with short headers, whole within one chunk. This reads
// those in place, some ten times quicker than the decoder's general path. It stops ahead of anything
// else, be it rare, split, malformed or past a limit, so it needs no errors and no state of its own.
import type { Input } from "./_input.ts";
import { makeItems, type Stack, STREAMED } from "./_stack.ts";
import * as wire from "./_wire.ts";
import type { RespDecoderOptions } from "./decoder.ts";
import { RespPush, type RespValue } from "./values.ts";

const { ARRAY, BULK_STRING, CR, INTEGER, LF, MINUS, PUSH, SIMPLE_STRING, ZERO } = wire;

/** The longest line read here. Nine digits always fit the integers that V8 does not box. */
export const SHORT_LINE = 9;

export type Limits = Required<Omit<RespDecoderOptions, "copy">>;

/**
 * Gives a top-level value, or `undefined` with `input` at an element for the general path.
 *
 * It is one function over local variables: split into a reader for each type, it outgrew what V8
 * will inline and lost a sixth of its speed.
 */
export function readCommon(input: Input, stack: Stack, limits: Limits): RespValue | undefined {
  const { bytes } = input;
  // Reading past `last` would give the right answers, but makes V8 deoptimize the loop.
  const last = input.length - 1;
  let position = input.position;
  // The innermost aggregate stays off the stack, which a flat one such as a message never touches.
  let items: RespValue[] | undefined;
  let itemsType = 0, length = 0, count = 0;

  while (position + 2 < last) {
    const type = bytes[position];
    const stop = Math.min(position + 1 + SHORT_LINE, last);
    let at = position + 1;
    let byte = bytes[at];
    let number = 0;
    let value: RespValue = null;

    if (type === SIMPLE_STRING) {
      // The commonest reply of all needs no new string.
      const isOk = byte === 0x4f && bytes[at + 1] === 0x4b;
      value = isOk ? "OK" : "";
      if (isOk) byte = bytes[at += 2];
      for (; byte > CR && byte < 0x80 && at < stop; byte = bytes[++at]) {
        value += String.fromCharCode(byte);
      }
    } else if (byte >= ZERO && byte <= ZERO + 9) {
      do {
        number = (number * 10 + byte - ZERO) | 0;
        byte = bytes[++at];
      } while (byte >= ZERO && byte <= ZERO + 9 && at < stop);
    } else if (type === BULK_STRING && byte === MINUS && bytes[at + 1] === ZERO + 1) {
      number = -1;
      byte = bytes[at += 2];
    } else break;
    if (byte !== CR || at === last || bytes[at + 1] !== LF) break;
    at += 2;

    if (type === BULK_STRING) {
      if (number >= 0) {
        const end = at + number;
        if (end >= last || number > limits.maxBulkLength) break;
        if (bytes[end] !== CR || bytes[end + 1] !== LF) break;
        // `subarray` does the same, but first looks up which constructor to call.
        value = new Uint8Array(input.buffer, input.byteOffset + at, number);
        at = end + 2;
      }
    } else if (type === INTEGER) {
      value = number;
    } else if (type === ARRAY || type === PUSH) {
      if (items !== undefined) stack.open(itemsType, length, items, count);
      items = undefined;
      if (number === 0 || number > limits.maxElements || stack.depth >= limits.maxDepth) break;
      items = makeItems(number);
      itemsType = type;
      length = number;
      count = 0;
      position = at;
      continue;
    } else if (type !== SIMPLE_STRING) break;
    position = at;

    if (items !== undefined) {
      items[count++] = value;
      if (count < length) continue;
      value = itemsType === ARRAY ? items : new RespPush(items);
      items = undefined;
    }
    const whole = stack.top === undefined ? value : stack.add(value);
    // Only the general path counts the elements of a streamed aggregate against their limit.
    if (whole !== undefined || stack.top!.length === STREAMED) {
      input.position = position;
      return whole;
    }
  }

  if (items !== undefined) stack.open(itemsType, length, items, count);
  input.position = position;
}
