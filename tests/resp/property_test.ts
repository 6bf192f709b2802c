import * as fc from "fast-check";
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { encode } from "../../resp/mod.ts";
import { anyValue, cut, decode, raw } from "./_support.ts";

const SETTINGS = { seed: 20, numRuns: 500 };
const values = fc.array(anyValue, { minLength: 1, maxLength: 4 });
const chunkSize = fc.integer({ min: 1, max: 60 });

const encodeAll = (list, protocol) => Buffer.concat(list.map((one) => encode(one, { protocol })));

/** Chunks of one byte never take the fast path, so this holds it to the general one. */
function assertSplitsAgree(bytes, size, options) {
  const whole = decode([bytes], options);
  assert.deepEqual(decode(cut(bytes, 1), options), whole);
  assert.deepEqual(decode(cut(bytes, size), options), whole);
  assert.ok(!whole.error || whole.error.offset <= bytes.length);
}

Deno.test("any values survive encoding, splitting and decoding", async () => {
  const survives = (list, size, protocol) => {
    const bytes = encodeAll(list, protocol);
    const result = decode(cut(bytes, size));
    assert.deepEqual(result, { values: list });
    assert.deepEqual(encodeAll(result.values, protocol), bytes);
  };
  await fc.assert(fc.property(values, chunkSize, fc.constantFrom(2, 3), survives), SETTINGS);
});

Deno.test("mutated input gives the same values and the same error however it is split", async () => {
  const byte = fc.oneof(fc.nat(255), fc.constantFrom(...raw("\r\n0129-?$*%|>;.:+")));
  const edits = fc.array(fc.tuple(fc.nat(), fc.nat(1), fc.array(byte, { maxLength: 2 })), {
    minLength: 1,
    maxLength: 3,
  });
  const agrees = (list, changes, size) => {
    const bytes = [...encodeAll(list, 2)];
    for (const [at, dropped, added] of changes) bytes.splice(at % bytes.length, dropped, ...added);
    assertSplitsAgree(Uint8Array.from(bytes), size, {});
  };
  await fc.assert(fc.property(values, edits, chunkSize, agrees), SETTINGS);
});

Deno.test("any run of elements under tight limits is read alike however it is split", async () => {
  const elements = "*1 *2 *3 *0 >1 *? %? %1 |1 . :1 :1234567890 +OK $-1 $? ;0".split(" ");
  const element = fc.constantFrom(...elements, "$1\r\na", "$3\r\nabc", ";2\r\nab");
  const limits = fc.record({
    maxDepth: fc.nat(4),
    maxElements: fc.nat(4),
    maxBulkLength: fc.nat(4),
    maxLineLength: fc.constantFrom(1, 7, 8, 10),
  }, { requiredKeys: [] });
  const agrees = (run, size, options) => {
    assertSplitsAgree(raw(run.map((text) => `${text}\r\n`).join("")), size, options);
  };
  const property = fc.property(fc.array(element, { maxLength: 12 }), chunkSize, limits, agrees);
  await fc.assert(property, { ...SETTINGS, numRuns: 3000 });
});
