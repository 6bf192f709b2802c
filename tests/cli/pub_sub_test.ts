import { deepStrictEqual, doesNotMatch, match, ok, strictEqual } from "node:assert/strict";
import { Buffer } from "node:buffer";
import { buffer, text } from "node:stream/consumers";
import { Connection, Subscriber } from "../../connection/mod.ts";
import { HAS_ACL } from "../connection/support.ts";
import { collectLines } from "../support/hub_process.ts";
import { freePort } from "../support/ports.ts";
import { cli } from "../support/redis_cli.ts";
import { startRedis } from "../support/redis_server.ts";
import { until } from "../support/until.ts";
import { RAW_CONTROL, respire, shell, spawn } from "./_program.ts";

/** The least that either command needs. */
const least = (redis) => ({ permissions: [`--allow-net=127.0.0.1:${redis.port}`] });
const said = ({ notes }, pattern) => notes.filter((line) => pattern.test(line)).length;

async function sub(redis, ...args) {
  const program = spawn(["sub", "--url", redis.url, ...args], least(redis));
  await until(() => program.notes.length > 0, "sub to subscribe");
  strictEqual(said(program, /^Subscribed/), 1, program.notes.join("\n"));
  return program;
}

function pub(redis, args, input) {
  return respire(["pub", "--url", redis.url, ...args], { ...least(redis), input });
}

Deno.test("pub sends each line of its input, and sub prints them in order", async () => {
  await using redis = await startRedis();
  const lines = Array.from(
    { length: 20_000 },
    (_, n) => `é ${n} `.repeat(n === 7 ? 50_000 : n % 3),
  );
  await using program = await sub(redis, "--count", "20000", "news");
  const output = text(program.stdout);
  const { code, stdout, stderr } = await pub(redis, ["news"], `\ufeff${lines.join("\r\n")}`);
  deepStrictEqual([code, stdout, stderr], [0, "", ""]);
  strictEqual(await output, `${lines.join("\n")}\n`);
  strictEqual(await program.code, 0);
});

Deno.test("sub keeps a message to one line, and loses nothing as JSON", async () => {
  await using redis = await startRedis();
  await using plain = await sub(redis, "-n", "2", "a.1", "a.2");
  await using json = await sub(redis, "-n", "2", "--format", "json", "--pattern", "a.*");
  strictEqual((await pub(redis, ["a.1", "x\r\ny\x9b"])).stdout, "2\n");
  await pub(redis, ["a.2"], Uint8Array.of(0xff, 0, 0x0a));
  deepStrictEqual(await buffer(plain.stdout), Buffer.from("x\\r\\ny\xc2\x9b\n\xff\0\n", "latin1"));
  deepStrictEqual((await text(json.stdout)).split("\n"), [
    String.raw`{"channel":"a.1","pattern":"a.*","payload":"x\r\ny\u009b"}`,
    `{"channel":"a.2","pattern":"a.*","base64":"/wA="}`,
    "",
  ]);
});

Deno.test("sub and pub outlive a Redis restart, and say so", async () => {
  await using redis = await startRedis();
  await using reader = await sub(redis, "-n", "2", "news");
  await using writer = spawn(["pub", "news"], {
    env: { REDIS_URL: redis.url },
    permissions: [...least(redis).permissions, "--allow-env=REDIS_URL"],
  });
  const [lines, input] = [[], writer.stdin.getWriter()];
  const collected = collectLines(reader.stdout, lines);
  await input.write(Buffer.from("before\n"));
  await until(() => lines.length === 1);
  await redis.restart();
  await until(() => said(reader, /^Reconnected/) && said(writer, /^Reconnected/));
  await input.write(Buffer.from("after\n"));
  await input.close();
  await collected;
  deepStrictEqual([lines, await reader.code, await writer.code], [["before", "after"], 0, 0]);
  match(reader.notes[1], /^Disconnected: .+ Reconnecting; messages .* are missed\.$/);
  match(writer.notes[0], /^Disconnected: .+ Reconnecting; messages wait up to 30 s\.$/);
  for (const { notes } of [reader, writer]) match(notes.at(-1), /^Reconnected after [\d.]+ s$/);
});

Deno.test("sub names a channel that Redis refuses, and is not back until that one is", async () => {
  await using redis = await startRedis();
  const bad = "b\x1b[2J\u202e";
  const config = await Deno.readTextFile(`${redis.dir}/redis.conf`);
  const refusal = HAS_ACL
    ? "user default on nopass ~* resetchannels &a +@all"
    : 'rename-command SUBSCRIBE ""';
  await using program = await sub(redis, "-n", "1", "a", bad);
  await Deno.writeTextFile(`${redis.dir}/redis.conf`, `${config}${refusal}\n`);
  await redis.restart();
  await until(() => said(program, /^Refused: .*"b\\u001b\[2J\\u202e"/));

  const { code, stderr } = await respire(["sub", "--url", redis.url, "a", bad]);
  strictEqual(code, 1);
  match(stderr, /^respire sub: (NOPERM|ERR unknown command)/);
  deepStrictEqual([said(program, /^Subscribed/), said(program, /^Reconnected/)], [1, 0]);

  await Deno.writeTextFile(`${redis.dir}/redis.conf`, config);
  await redis.restart();
  await until(() => said(program, /^Reconnected/));
  strictEqual(await cli(redis, "PUBLISH", bad, "back"), 1);
  deepStrictEqual([await text(program.stdout), await program.code], ["back\n", 0]);
  strictEqual(said(program, /^Refused: .*"b\\u001b/), 1);
  doesNotMatch(program.notes.join("\n") + stderr, RAW_CONTROL);
});

Deno.test("sub's JSON lets encode relay a channel and a payload that are not UTF-8", async () => {
  await using redis = await startRedis();
  await using program = await sub(redis, "-n", "1", "--format", "json", "--pattern", "*");
  const [name, payload] = [Uint8Array.of(0x61, 0xff), Uint8Array.of(0xfe)];
  await using connection = await Connection.connect(redis.url);
  await connection.command(["PUBLISH", name, payload]);
  const { channel, base64 } = JSON.parse(await text(program.stdout));
  deepStrictEqual(channel, { base64: "Yf8=" });

  await using subscriber = new Subscriber(redis.url);
  await subscriber.psubscribe("*");
  await shell(`echo "$LINE" | respire encode | redis-cli -p ${redis.port} --pipe`, {
    env: { LINE: JSON.stringify(["PUBLISH", channel, { base64 }]) },
  });
  const { value } = await subscriber[Symbol.asyncIterator]().next();
  deepStrictEqual([value.channelBytes, value.payload], [name, payload]);
});

Deno.test("sub and pub refuse an argument that is not UTF-8, which they would change", async () => {
  await using redis = await startRedis();
  for (const args of ["sub $'\\xff'", "pub $'\\xff' m", "pub a $'\\xff'"]) {
    const { code, stderr } = await shell(`respire ${args} --url ${redis.url}`);
    strictEqual(code, 2, stderr);
    match(stderr, /is not UTF-8/);
  }
});

Deno.test("sub and pub refuse a server's URL as a channel, and do not show it", async () => {
  await using redis = await startRedis();
  for (
    const args of [
      ["sub", "news", "redis://:s3cr3t@127.0.0.1"],
      ["sub", "--pattern", "REDISS://127.0.0.1?password=s3cr3t"],
      ["sub", "unix:/s3cr3t.sock"],
      ["pub", "tls://me:s3cr3t@127.0.0.1", "m"],
      ["pub", ":s3cr3t@127.0.0.1"],
    ]
  ) {
    const { code, stderr } = await respire([...args, "--url", redis.url]);
    strictEqual(code, 2, stderr);
    match(stderr, /give the server with --url/);
    doesNotMatch(stderr, /s3cr3t/);
  }
  const short = await respire(["pub", "me:s3cr3t@127.0.0.1:1", "m"], {
    env: { REDIS_URL: redis.url },
  });
  deepStrictEqual([short.code, short.stderr.includes("s3cr3t")], [2, false]);
  for (const channel of ["https://example.com:8443/@ada", "user:a@example.com:42", "redis:news"]) {
    strictEqual((await pub(redis, [channel, "m"])).stdout, "0\n");
  }
});

Deno.test("sub exits quietly when its reader has gone", async () => {
  await using redis = await startRedis();
  await using program = await sub(redis, "news");
  await program.stdout.cancel();
  await cli(redis, "PUBLISH", "news", "unread");
  deepStrictEqual([await program.code, program.notes], [0, ["Subscribed to news"]]);
});

Deno.test("sub and pub exit with the cause, and no password, if they cannot start", async () => {
  await using redis = await startRedis({ config: ["requirepass right"] });
  for (const args of [["sub", "a"], ["pub", "a", "b"], ["pub", "a"]]) {
    for (
      const [url, status, pattern] of [
        [`redis://:s3cr3t@127.0.0.1:${freePort()}`, 1, /refused/i],
        [`redis://:s3cr3t@127.0.0.1:${redis.port}`, 1, /password/i],
        ["http://:s3cr3t@127.0.0.1", 2, /redis/],
      ]
    ) {
      const { code, stderr } = await respire([...args, "--url", url], { input: "line\n" });
      strictEqual(code, status, stderr);
      match(stderr, pattern);
      ok(!stderr.includes("s3cr3t"), stderr);
    }
  }
});

Deno.test("pub names the line at which it stopped", async () => {
  await using redis = await startRedis();
  const limit = 32 * 1024 * 1024;
  const long = await pub(redis, ["a"], `${"x".repeat(limit)}\nshort\n${"x".repeat(limit + 1)}\n`);
  strictEqual(long.code, 1);
  match(long.stderr, /Stopped at line 3: it is longer than 32 MiB/);
  await using refusing = await startRedis({ config: ['rename-command PUBLISH ""'] });
  const refused = await pub(refusing, ["a"], "one\ntwo\n");
  strictEqual(refused.code, 1);
  match(refused.stderr, /Stopped at line 1: .*unknown command.*up to 2, may have been published/);
});
