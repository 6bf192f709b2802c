import * as fc from "fast-check";
import * as resp from "../../resp/mod.ts";

/** One byte for each character, so that a fixture can hold any byte. */
export const raw = (text) => Uint8Array.from(text, (character) => character.charCodeAt(0));
export const utf8 = (text) => new TextEncoder().encode(text);

export function cut(bytes, size) {
  const chunks = [];
  for (let at = 0; at < bytes.length; at += size) chunks.push(bytes.subarray(at, at + size));
  return chunks;
}

/** The input whole, a byte at a time, and split in two at every offset. */
export function* splits(bytes) {
  yield cut(bytes, 1);
  for (let at = 0; at <= bytes.length; at++) yield [bytes.subarray(0, at), bytes.subarray(at)];
}

/** Gives the values, and the protocol error that followed them, if any. */
export function decode(chunks, options = {}) {
  const decoder = new resp.RespDecoder(options);
  const values = [];
  try {
    for (const chunk of chunks) {
      decoder.provide(chunk);
      for (let value; (value = decoder.parse()) !== undefined;) values.push(value);
    }
    decoder.end();
    return { values };
  } catch (error) {
    if (!(error instanceof resp.RespProtocolError)) throw error;
    return { values, error };
  }
}

const line = fc.string({ unit: "binary" }).map((text) => text.replace(/[\r\n]/g, ""));
const bytes = fc.oneof(fc.uint8Array({ maxLength: 150 }), fc.string({ unit: "binary" }).map(utf8));
const bigInteger = fc.bigInt(2n ** 53n, 2n ** 63n - 1n).chain((n) => fc.constantFrom(n, -n));

/** Any value, in the form that the decoder gives it. */
export const anyValue = fc.letrec((tie) => {
  const items = fc.array(tie("value"), { maxLength: 4 });
  const map = fc.array(fc.tuple(tie("value"), tie("value")), { maxLength: 3 })
    .map((entries) => new resp.RespMap(entries));
  const scalar = fc.oneof(
    bytes,
    line,
    fc.nat(),
    fc.maxSafeInteger(),
    bigInteger,
    fc.constantFrom(null, true, false, "OK"),
    fc.oneof(line, bytes).map((message) => new resp.RespError(message)),
    fc.double().map((number) => new resp.RespDouble(number)),
    fc.bigInt().map((number) => new resp.RespBigNumber(number)),
    bytes.map((content) => new resp.RespVerbatim("txt", content)),
  );
  return {
    value: fc.oneof(
      { maxDepth: 3 },
      { arbitrary: scalar, weight: 4 },
      fc.array(bytes, { maxLength: 20 }),
      items,
      items.map((list) => new resp.RespPush(list)),
      items.map((list) => new resp.RespSet(list)),
      map,
      fc.tuple(map, tie("value")).map((pair) => new resp.RespAttributed(...pair)),
    ),
  };
}).value;
