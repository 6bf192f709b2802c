import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import {
  encode,
  RespAttributed,
  RespBigNumber,
  RespDecoder,
  RespDouble,
  RespError,
  RespMap,
  RespPush,
  RespSet,
  RespVerbatim,
} from "../../resp/mod.ts";
import { cut, decode, raw, splits, utf8 } from "./_support.ts";

const WIDE = "\ufeffé€😀";

const VALUES = [
  ["+OK\r\n", "OK"],
  ["+OKAY\r\n", "OKAY"],
  ["+\r\n", ""],
  ["+123\r\n", "123"],
  ["+Background saving started\r\n", "Background saving started"],
  [`+${WIDE}\r\n`, WIDE],
  ["-ERR unknown command\r\n", new RespError("ERR unknown command")],
  [":0\r\n", 0],
  [":-0\r\n", 0],
  [":+5\r\n", 5],
  [":-1\r\n", -1],
  [":99999999\r\n", 99_999_999],
  [":999999999\r\n", 999_999_999],
  [":4294967297\r\n", 4_294_967_297],
  [":9007199254740991\r\n", 2 ** 53 - 1],
  [":-9007199254740991\r\n", 1 - 2 ** 53],
  [":9007199254740992\r\n", 2n ** 53n],
  [":9007199254740993\r\n", 2n ** 53n + 1n],
  [":-9007199254740993\r\n", -(2n ** 53n) - 1n],
  [":9223372036854775807\r\n", 2n ** 63n - 1n],
  [":-9223372036854775808\r\n", -(2n ** 63n)],
  ["$5\r\nhello\r\n", raw("hello")],
  ["$0\r\n\r\n", raw("")],
  ["$6\r\n\r\n\r\n\r\n\r\n", raw("\r\n\r\n\r\n")],
  [`$12\r\n${WIDE}\r\n`, utf8(WIDE)],
  ["$-1\r\n", null],
  ["*-1\r\n", null],
  ["_\r\n", null],
  ["#t\r\n", true],
  ["#f\r\n", false],
  [",1.23\r\n", new RespDouble(1.23)],
  [",10\r\n", new RespDouble(10)],
  [",-0\r\n", new RespDouble(-0)],
  [",-1.5E+3\r\n", new RespDouble(-1500)],
  [",inf\r\n", new RespDouble(Infinity)],
  [",-inf\r\n", new RespDouble(-Infinity)],
  ...["nan", "-nan", "NAN", "nan(ind)"].map((text) => [`,${text}\r\n`, new RespDouble(NaN)]),
  ["(-34928903284092385093248509\r\n", new RespBigNumber(-34928903284092385093248509n)],
  ["!11\r\nSYNTAX a\r\nb\r\n", new RespError(raw("SYNTAX a\r\nb"))],
  ["=15\r\ntxt:Some string\r\n", new RespVerbatim("txt", "Some string")],
  ["=4\r\nmkd:\r\n", new RespVerbatim("mkd", "")],
  ["*0\r\n", []],
  ["*2\r\n*0\r\n*1\r\n*0\r\n", [[], [[]]]],
  ["*3\r\n$1\r\na\r\n*2\r\n:1\r\n$-1\r\n#f\r\n", [raw("a"), [1, null], false]],
  ["%0\r\n", new RespMap([])],
  ["%2\r\n+a\r\n:1\r\n*1\r\n:2\r\n_\r\n", new RespMap([["a", 1], [[2], null]])],
  ["~2\r\n:1\r\n:1\r\n", new RespSet([1, 1])],
  [">2\r\n$7\r\nmessage\r\n:1\r\n", new RespPush([raw("message"), 1])],
  ["|0\r\n:7\r\n", new RespAttributed(new RespMap([]), 7)],
  ["*2\r\n|1\r\n+ttl\r\n:9\r\n:3\r\n:4\r\n", [new RespAttributed(new RespMap([["ttl", 9]]), 3), 4]],
  ["$?\r\n;4\r\nHell\r\n;1\r\no\r\n;2\r\n\r\n\r\n;0\r\n", raw("Hello\r\n")],
  ["$?\r\n;0\r\n", raw("")],
  ["*?\r\n:1\r\n*1\r\n:2\r\n$?\r\n;1\r\na\r\n;0\r\n*?\r\n.\r\n.\r\n", [1, [2], raw("a"), []]],
  ["%?\r\n+a\r\n:1\r\n.\r\n", new RespMap([["a", 1]])],
  ["*2\r\n~?\r\n:1\r\n.\r\n:2\r\n", [new RespSet([1]), 2]],
];

for (const [wire, value] of VALUES) {
  Deno.test(`RespDecoder reads ${JSON.stringify(wire)} however it is split`, () => {
    for (const chunks of splits(utf8(wire + wire))) {
      assert.deepEqual(decode(chunks), { values: [value, value] });
      assert.deepEqual(decode(chunks, { copy: false }), { values: [value, value] });
    }
  });
}

Deno.test("RespDecoder reports input cut at any byte of any value as truncated", () => {
  for (const [wire] of VALUES) {
    const bytes = utf8(`:1\r\n${wire}`);
    for (let end = 5; end < bytes.length; end++) {
      const { values, error } = decode([bytes.subarray(0, end)]);
      assert.deepEqual([values, error.code, error.offset], [[1], "truncated", end]);
      assert.match(error.message, /unfinished [a-z ]+, in the value that starts at byte 4$/);
      assert.doesNotMatch(error.message, /undefined/);
    }
  }
});

function assertRefused(wire, options, code, offset, message) {
  for (const chunks of splits(raw(`*0\r\n${wire}`))) {
    const { values, error } = decode(chunks, options);
    assert.deepEqual([values, error?.code, error?.offset], [[[]], code, 4 + offset], wire);
    assert.match(error.message, message);
    assert.match(error.message, new RegExp(`^Cannot decode RESP at byte ${4 + offset}: [ -~]+$`));
  }
}

Deno.test("RespDecoder gives the offset and cause of malformed input, after earlier values", () => {
  for (
    const [wire, offset, message] of [
      ["?", 0, /start of a value, found "\?"/],
      ["\x1b[2J", 0, /found "\\x1b"/],
      ["*2\r\n:1\r\nx", 8, /found "x"/],
      ["+OK\n", 0, /CR or LF/],
      ["+a\rb\r\n", 0, /CR or LF/],
      [":\r\n", 0, /"" is not a valid integer/],
      [":1.5\r\n", 0, /not a valid integer/],
      [": 1\r\n", 0, /not a valid integer/],
      [":9223372036854775808\r\n", 0, /not a valid integer/],
      [",0x10\r\n", 0, /not a valid double/],
      [",Infinity\r\n", 0, /not a valid double/],
      ["(1e3\r\n", 0, /not a valid big number/],
      ["#x\r\n", 0, /not a valid boolean/],
      ["_0\r\n", 0, /not a valid null/],
      ["$-2\r\n", 0, /bulk string length/],
      ["$-10\r\n", 0, /bulk string length/],
      ["$\r\n", 0, /bulk string length/],
      ["%-1\r\n", 0, /map length/],
      [">?\r\n", 0, /push length/],
      ["=?\r\n", 0, /verbatim string length/],
      ["$2\r\nabc\r\n", 6, /CRLF after the 2 bytes of the bulk string at byte 4, found "c\\r"/],
      ["=3\r\ntxt\r\n", 0, /no format/],
      [".\r\n", 0, /found "\."/],
      ["*1\r\n.\r\n", 4, /found "\."/],
      ["*?\r\n.x\r\n", 4, /not a valid end marker/],
      [";1\r\n", 0, /found ";"/],
      ["$?\r\n:1\r\n", 4, /next part of a streamed string/],
      ["%?\r\n:1\r\n.\r\n", 8, /after a key/],
    ]
  ) assertRefused(wire, {}, "malformed", offset, message);
});

Deno.test("RespDecoder takes input at each limit, and refuses one past it", () => {
  for (
    const [limit, most, fits, exceeds, offset] of [
      ["maxBulkLength", 3, "$3\r\nabc\r\n", "$4\r\nabcd\r\n", 0],
      ["maxBulkLength", 4, "=4\r\ntxt:\r\n", "=5\r\n", 0],
      ["maxBulkLength", 3, "$?\r\n;2\r\nab\r\n;1\r\nc\r\n;0\r\n", "$?\r\n;2\r\nab\r\n;2\r\n", 12],
      ["maxLineLength", 3, "+abc\r\n", "+abcd\r\n", 0],
      ["maxLineLength", 3, ":123\r\n", ":1234\r\n", 0],
      ["maxLineLength", 9, "+123456789\r\n", "+1234567890\r\n", 0],
      ["maxLineLength", 9, "-123456789\r\n", "-a line that never ends", 0],
      ["maxLineLength", 3, "!3\r\nabc\r\n", "!4\r\n", 0],
      ["maxElements", 2, "*2\r\n:1\r\n:2\r\n", "*3\r\n:1\r\n", 0],
      ["maxElements", 1, "%1\r\n:1\r\n:2\r\n", "%2\r\n", 0],
      ["maxElements", 1, "*?\r\n*1\r\n:1\r\n.\r\n", "*?\r\n*1\r\n:1\r\n:2\r\n", 12],
      ["maxElements", 1, "%?\r\n:1\r\n:2\r\n.\r\n", "%?\r\n:1\r\n:2\r\n:3\r\n", 12],
      ["maxDepth", 2, "*1\r\n*1\r\n:1\r\n", "*1\r\n*1\r\n*1\r\n:1\r\n", 8],
      ["maxDepth", 2, "|0\r\n|0\r\n:1\r\n", "|0\r\n|0\r\n|0\r\n", 8],
    ]
  ) {
    for (const chunks of splits(raw(fits))) {
      assert.deepEqual(decode(chunks, { [limit]: most }), { values: decode(chunks).values });
    }
    assertRefused(exceeds, { [limit]: most }, "limit", offset, new RegExp(limit));
  }
});

Deno.test("RespDecoder has limits by default, and checks those it is given", () => {
  const codeOf = (wire) => decode([utf8(wire)]).error.code;
  assert.deepEqual(["$536870912\r\n", "$536870913\r\n"].map(codeOf), ["truncated", "limit"]);
  assert.deepEqual(["*16777216\r\n", "*16777217\r\n"].map(codeOf), ["truncated", "limit"]);
  assert.deepEqual([512, 513].map((n) => codeOf("*1\r\n".repeat(n))), ["truncated", "limit"]);
  assert.equal(codeOf(`$${"9".repeat(400)}\r\n`), "limit");
  assert.equal(codeOf("+".repeat(2 ** 20 + 3)), "limit");
  for (const maxDepth of [-1, 1.5, NaN, "3"]) {
    assert.throws(() => new RespDecoder({ maxDepth }), RangeError);
  }
});

Deno.test("RespDecoder allocates nothing for a declared length", () => {
  // Either length is more than can be allocated.
  const options = { maxBulkLength: 2 ** 50, maxElements: 2 ** 50 };
  for (const wire of [`$${2 ** 50}\r\nabcdef`, `*${2 ** 50}\r\n:1\r\n`]) {
    assert.equal(decode(cut(raw(wire), 3), options).error.code, "truncated");
  }
});

Deno.test("RespDecoder nests without recursion", () => {
  const { values } = decode([raw("*1\r\n".repeat(100_000) + ":7\r\n")], { maxDepth: 100_000 });
  let depth = 0;
  for (let value = values[0]; value !== 7; value = value[0]) depth++;
  assert.equal(depth, 100_000);
});

Deno.test("RespDecoder reads huge values from small chunks", () => {
  const payload = new Uint8Array(16 * 2 ** 20).map((_, i) => i % 251);
  assert.equal(Buffer.compare(decode(cut(encode(payload), 1024)).values[0], payload), 0);

  const [array] = decode(cut(utf8("*1000000\r\n" + ":7\r\n".repeat(1e6)), 1024)).values;
  assert.equal(array.filter((item) => item === 7).length, 1e6);

  const text = "é".repeat(50_000);
  assert.deepEqual(decode(cut(encode(text), 7)), { values: [text] });
});

Deno.test("RespDecoder keeps values intact when the caller reuses its buffer", () => {
  for (const buffer of [new Uint8Array(80_000), Buffer.alloc(80_000)]) {
    const decoder = new RespDecoder();
    const replies = [1, 2].map((fill) => {
      const frame = encode(new Uint8Array(70_000).fill(fill));
      buffer.set(frame);
      decoder.provide(buffer.subarray(0, frame.length));
      buffer.fill(0);
      return decoder.parse();
    });
    assert.deepEqual(replies, [1, 2].map((fill) => new Uint8Array(70_000).fill(fill)));
  }
});

Deno.test("RespDecoder with copy: false gives views of the chunk, and never writes to it", () => {
  const wire = "$1\r\na\r\n$?\r\n;2\r\nbc\r\n;1\r\nd\r\n;0\r\n$3\r\nefg\r\n";
  const bytes = raw(wire);
  const { values } = decode(cut(bytes, bytes.length - 3), { copy: false });
  assert.deepEqual(values, ["a", "bcd", "efg"].map(raw));
  assert.equal(values[0].buffer, bytes.buffer);
  assert.deepEqual(bytes, raw(wire));
});

Deno.test("RespDecoder takes many chunks before the first parse, and tracks its offset", () => {
  const decoder = new RespDecoder();
  for (const chunk of cut(raw("$2\r\nab\r\n:1\r\n+O"), 1)) decoder.provide(chunk);
  assert.throws(() => decoder.end(), /input unread/);
  assert.deepEqual([decoder.parse(), decoder.offset], [raw("ab"), 8]);
  assert.deepEqual([decoder.parse(), decoder.offset], [1, 12]);
  assert.deepEqual([decoder.parse(), decoder.offset], [undefined, 12]);
  assert.throws(() => decoder.provide("K\r\n"), TypeError);
});

Deno.test("RespDecoder repeats its error until reset, which also drops a partial value", () => {
  const decoder = new RespDecoder();
  decoder.provide(raw(":0\r\n?:1\r\n"));
  assert.equal(decoder.parse(), 0);
  for (const call of ["parse", "parse", "end"]) assert.throws(() => decoder[call](), { offset: 4 });
  for (const partial of ["*2\r\n$5\r\nab", "$?\r\n;1\r\na\r\n", "+a"]) {
    decoder.reset();
    decoder.provide(raw(partial));
    assert.equal(decoder.parse(), undefined);
  }
  decoder.reset(100);
  decoder.provide(raw(":2\r\n?"));
  assert.equal(decoder.parse(), 2);
  assert.throws(() => decoder.parse(), { offset: 104 });
});

Deno.test("RespError has its code, and a blob error its exact bytes", () => {
  const [simple, blob] = decode([raw("-MOVED 1 a:1\r\n!5\r\nERR\n\xff\r\n")]).values;
  assert.ok(simple instanceof Error);
  assert.deepEqual([simple.code, simple.message, simple.blob], ["MOVED", "MOVED 1 a:1", undefined]);
  assert.deepEqual([blob.code, blob.blob], ["ERR", raw("ERR\n\xff")]);
});
