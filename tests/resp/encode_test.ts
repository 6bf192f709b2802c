import assert from "node:assert/strict";
import { RespWriter } from "../../resp/_internal.ts";
import * as resp from "../../resp/mod.ts";
import { decode, raw, utf8 } from "./_support.ts";

const { encode, encodeCommand } = resp;

Deno.test("encode writes each type as the specification does", () => {
  for (
    const [value, wire] of [
      ["OK", "+OK\r\n"],
      [raw("a\r\n\xff"), "$4\r\na\r\n\xff\r\n"],
      [-7, ":-7\r\n"],
      [1.5, ",1.5\r\n"],
      [2 ** 53, ",9007199254740992\r\n"],
      [-(2n ** 63n), ":-9223372036854775808\r\n"],
      [2n ** 63n, "(9223372036854775808\r\n"],
      [[true, false, null, []], "*4\r\n#t\r\n#f\r\n$-1\r\n*0\r\n"],
      [new resp.RespError("ERR no"), "-ERR no\r\n"],
      [new resp.RespError(raw("ERR\nno")), "!6\r\nERR\nno\r\n"],
      [new resp.RespDouble(3), ",3\r\n"],
      [[Infinity, -Infinity, NaN], "*3\r\n,inf\r\n,-inf\r\n,nan\r\n"],
      [new resp.RespBigNumber(5n), "(5\r\n"],
      [new resp.RespVerbatim("txt", "hi"), "=6\r\ntxt:hi\r\n"],
      [new resp.RespSet([1]), "~1\r\n:1\r\n"],
      [new resp.RespPush([1]), ">1\r\n:1\r\n"],
      [new resp.RespMap([[1, 2]]), "%1\r\n:1\r\n:2\r\n"],
      [new resp.RespAttributed(new resp.RespMap([[1, 2]]), 3), "|1\r\n:1\r\n:2\r\n:3\r\n"],
    ]
  ) assert.deepEqual(encode(value), raw(wire));
  assert.deepEqual(encode([null], { protocol: 3 }), raw("*1\r\n_\r\n"));
});

Deno.test("encode refuses what would break the framing, and the next call is clean", () => {
  const cycle = [];
  cycle.push(cycle);
  for (
    const [value, message] of [
      ["a\r\n+b", /simple string with CR or LF/],
      [[1, "a\n"], /simple string with CR or LF/],
      [new resp.RespError("a\r"), /simple error with CR or LF/],
      [new resp.RespVerbatim("text", ""), /verbatim format "text"/],
      [[undefined], /undefined: not a RespValue/],
      [new Map(), /of type Map/],
      [cycle, /inside itself/],
    ]
  ) {
    assert.throws(() => encode(value), message);
    assert.deepEqual(encode(1), raw(":1\r\n"));
  }
  assert.throws(() => encode(null, { protocol: 4 }), RangeError);
});

Deno.test("encodeCommand counts bytes, not characters, at every length", () => {
  for (const length of [0, 3, 4, 9, 10, 33, 34, 47, 48, 99, 100, 999, 16_383, 16_384, 100_000]) {
    const args = ["a", "é", "€", "😀", "\n"].map((character) => character.repeat(length));
    assert.deepEqual(decode([encodeCommand(args)]), { values: [args.map(utf8)] });
  }
  const mixed = encodeCommand([raw("\xff"), 1.5, 2n]);
  assert.deepEqual(mixed, raw("*3\r\n$1\r\n\xff\r\n$3\r\n1.5\r\n$1\r\n2\r\n"));
  assert.equal(mixed.buffer.byteLength, mixed.length);
});

Deno.test("encodeCommand refuses an empty command, and names a bad argument but not its content", () => {
  assert.throws(() => encodeCommand([]), /one or more arguments/);
  assert.throws(() => encodeCommand("PING"), /expected an array/);
  assert.throws(() => encodeCommand(["GET", null]), /argument 1 .* null/);
  assert.throws(() => encodeCommand(["AUTH", ["hunter2"]]), (e) => !e.message.includes("hunter2"));
});

Deno.test("RespWriter never rewrites bytes that it gave away, and drops a refused command", () => {
  const writer = new RespWriter(128);
  const taken = [];
  const commands = Array.from({ length: 200 }, (_, i) => ["ECHO", "x".repeat(i % 70)]);
  for (const [i, command] of commands.entries()) {
    writer.command(command);
    assert.throws(() => writer.command(["ECHO", undefined]), TypeError);
    if (i % 3 === 0) taken.push(writer.take());
  }
  taken.push(writer.take());
  assert.deepEqual(decode(taken), { values: commands.map((command) => command.map(utf8)) });
});
