import assert from "node:assert/strict";
import * as resp from "../../resp/mod.ts";
import { redisMajorVersion, startRedis } from "../support/redis_server.ts";
import { raw } from "./_support.ts";

const MAJOR = await redisMajorVersion();
const BINARY = Uint8Array.from({ length: 200_000 }, (_, i) => i % 256);

/** Sends the commands at once, and gives all that the server says before `QUIT`'s reply. */
async function converse(commands) {
  await using redis = await startRedis({ config: MAJOR >= 7 ? ["enable-debug-command yes"] : [] });
  const conn = await Deno.connect({ hostname: "127.0.0.1", port: redis.port });
  const writer = conn.writable.getWriter();
  for (const command of [...commands, ["QUIT"]]) await writer.write(resp.encodeCommand(command));
  const replies = await Array.fromAsync(conn.readable.pipeThrough(new resp.RespDecoderStream()));
  assert.equal(replies.pop(), "OK");
  return replies;
}

async function assertReplies(greeting, exchanges) {
  const replies = await converse([...greeting, ...exchanges.map(([command]) => command)]);
  assert.deepEqual(replies.slice(greeting.length), exchanges.map(([, reply]) => reply));
}

Deno.test("the codec speaks RESP2 with a real server", () =>
  assertReplies([], [
    [["SET", "binary", BINARY], "OK"],
    [["MGET", "binary", "missing"], [BINARY, null]],
    [["INCRBY", "n", 2n ** 63n - 1n], 2n ** 63n - 1n],
    [["INCR", "n"], new resp.RespError("ERR increment or decrement would overflow")],
    [["BLPOP", "missing", MAJOR >= 6 ? 0.01 : 1], null],
    [["XADD", "s", "1-1", "k", ""], raw("1-1")],
    [["XRANGE", "s", "-", "+"], [[raw("1-1"), [raw("k"), raw("")]]]],
  ]));

Deno.test("the codec speaks RESP3 with a real server", async () => {
  if (MAJOR < 6) {
    return assert.match((await converse([["HELLO", 3]]))[0].message, /unknown command/);
  }
  const sample = (type) => ["DEBUG", "PROTOCOL", type];
  const popularity = new resp.RespMap([[raw("key-popularity"), [raw("key:123"), 90]]]);
  await assertReplies([["HELLO", 3]], [
    [["GET", "missing"], null],
    [["ZINCRBY", "z", "-inf", "a"], new resp.RespDouble(-Infinity)],
    [["ZINCRBY", "z", 0.1, "b"], new resp.RespDouble(0.1)],
    [sample("bignum"), new resp.RespBigNumber(1234567999999999999999999999999999999n)],
    [sample("set"), new resp.RespSet([0, 1, 2])],
    [sample("map"), new resp.RespMap([[0, false], [1, true], [2, false]])],
    [sample("verbatim"), new resp.RespVerbatim("txt", "This is a verbatim\nstring")],
    [
      sample("attrib"),
      new resp.RespAttributed(popularity, raw("Some real reply following the attribute")),
    ],
    [["SUBSCRIBE", "news"], new resp.RespPush([raw("subscribe"), raw("news"), 1])],
  ]);
});
