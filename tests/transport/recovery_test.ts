// RedisTransport when links and servers fail.
import { deepStrictEqual, equal, match, ok, rejects } from "node:assert/strict";
import { startProxy } from "../support/fault_proxy.ts";
import { freePort } from "../support/ports.ts";
import { cli } from "../support/redis_cli.ts";
import { startRedis } from "../support/redis_server.ts";
import { until } from "../support/until.ts";
import { ids, isPubSub, isWrite, node, publish, replay, watch } from "./_support.ts";

const NEVER = 3_600_000;

/** Node `a` reaches Redis through a proxy and has a reader; node `b` reaches it directly. */
async function twoNodes(options = {}) {
  const stack = new AsyncDisposableStack();
  const redis = stack.use(await startRedis());
  const proxy = stack.use(await startProxy(redis.port));
  const a = stack.use(node(proxy.url, options));
  const b = stack.use(node(redis.url));
  const reader = await watch(a);
  await until(async () => (await cli(redis, "PUBSUB", "NUMSUB", "mercure:pubsub"))[1] === 1);
  await publish(b, ["e1"]);
  await reader.through("e1");
  return { redis, proxy, a, b, reader, [Symbol.asyncDispose]: () => stack.disposeAsync() };
}

Deno.test("RedisTransport gives two nodes one order", async () => {
  await using scene = await twoNodes({ checkInterval: NEVER });
  const { a, b, reader } = scene;
  const other = await watch(b, { cursor: "earliest" });
  await Promise.all([a, b, a, b].map(async (writer, n) => {
    for (const id of ids(100)) await publish(writer, [`${n}${id}`]);
  }));
  await publish(a, ["end"]);
  const order = await reader.through("end");
  equal(new Set(order).size, 402);
  deepStrictEqual(await other.through("end"), order);
});

Deno.test("RedisTransport catches up in pages after a lost Pub/Sub link, past historyLimit", async () => {
  await using scene = await twoNodes({ checkInterval: NEVER, historyLimit: 10 });
  const { proxy, a, b, reader } = scene;
  await proxy.stop();
  await publish(b, ids(3000, 2), { data: "x".repeat(5000) });
  await until(() => !a.health().ready && a.health().lag > 0);
  await proxy.start();
  deepStrictEqual(await reader.through("e3000"), ids(3000));
  await until(() => a.health().ready && a.health().lag === 0);
});

Deno.test("RedisTransport reads the stream when a frame jumps", async () => {
  await using scene = await twoNodes({ checkInterval: NEVER });
  const { proxy, b, reader } = scene;
  let dropped = false;
  proxy.onReply = (_, link) => !(isPubSub(link) && !dropped && (dropped = true));
  await publish(b, ["e2"]);
  await until(() => dropped);
  await publish(b, ["e3"]);
  deepStrictEqual(await reader.through("e3"), ids(3));
});

Deno.test("RedisTransport finds a missed last frame at its check", async () => {
  await using scene = await twoNodes();
  scene.proxy.links.find(isPubSub).blackHole();
  await publish(scene.b, ["e2"]);
  deepStrictEqual(await scene.reader.through("e2"), ids(2));
});

Deno.test("RedisTransport sends nothing twice to a client from a node that is further on", async () => {
  await using scene = await twoNodes({ checkInterval: NEVER });
  const { proxy, a, b } = scene;
  const ahead = await watch(b);
  const link = proxy.links.find(isPubSub);
  link.pause();
  await publish(b, ids(5, 2));
  await ahead.through("e5");
  const cursors = ["e5", ahead.subscription.checkpoint];
  const moved = await Promise.all(cursors.map((cursor) => watch(a, { cursor })));
  link.resume();
  await publish(b, ["e6"]);
  for (const [i, reader] of moved.entries()) {
    deepStrictEqual([reader.subscription.resumedFrom, await reader.through("e6")], [cursors[i], [
      "e6",
    ]]);
  }
});

const losses = {
  "an empty restart": (redis) => redis.restart(),
  FLUSHALL: (redis) => cli(redis, "FLUSHALL"),
  "a deleted stream": (redis) => cli(redis, "DEL", "mercure"),
};
for (const [loss, cause] of Object.entries(losses)) {
  Deno.test(`RedisTransport signals a gap after ${loss}, and delivers on`, async () => {
    await using scene = await twoNodes();
    const { redis, a, b, reader } = scene;
    const { checkpoint } = reader.subscription;
    await cause(redis);
    await reader.through("gap:epoch!");
    await publish(b, ["e2"]);
    deepStrictEqual(await reader.through("e2"), ["e1", "gap:epoch!", "e2"]);
    deepStrictEqual(await replay(a, checkpoint), ["earliest", ["gap:epoch", "e2"]]);
    deepStrictEqual(await replay(a, "e1"), ["earliest", ["gap:unknown_cursor"]]);
    deepStrictEqual(await cli(redis, "HKEYS", "mercure:index"), ["e2"]);
  });

  Deno.test(`RedisTransport signals a gap after ${loss} and a publish that it did not see`, async () => {
    await using scene = await twoNodes();
    await scene.proxy.stop();
    await cause(scene.redis);
    await publish(scene.b, ["e2"]);
    await scene.proxy.start();
    match((await scene.reader.through("e2")).join(" "), /^e1 (gap:\w+! )+e2/);
  });
}

Deno.test("RedisTransport puts the gap where a restart lost data, and replays the rest", async () => {
  await using scene = await twoNodes();
  const { redis, proxy, a, b, reader } = scene;
  await proxy.stop();
  await publish(b, ids(600, 2));
  await cli(redis, "SAVE");
  await publish(b, ["lost"]);
  await redis.restart();
  await publish(b, ["new"]);
  await proxy.start();
  deepStrictEqual(await reader.through("new"), [...ids(600), "gap:epoch!", "new"]);
  for (const transport of [a, b]) {
    deepStrictEqual(await replay(transport, "e598"), ["earliest", [
      "e599",
      "e600",
      "gap:epoch",
      "new",
    ]]);
    deepStrictEqual(await replay(transport, "new"), ["new", []]);
  }
});

Deno.test("RedisTransport signals each of several epochs that it slept through", async () => {
  await using scene = await twoNodes();
  const { redis, proxy, b, reader } = scene;
  await proxy.stop();
  for (const id of ["e2", "e3"]) {
    await cli(redis, "SAVE");
    await redis.restart();
    await publish(b, [id]);
  }
  await proxy.start();
  deepStrictEqual(await reader.through("e3"), ["e1", "gap:epoch!", "e2", "gap:epoch!", "e3"]);
});

Deno.test("RedisTransport delivers a new epoch whose positions lie behind its own", async () => {
  await using scene = await twoNodes();
  const { redis, b, reader } = scene;
  await cli(redis, "XSETID", "mercure", "99999999999999-0");
  await publish(b, ["future"]);
  await reader.through("future");
  await redis.restart();
  await publish(b, ["now"]);
  equal((await reader.through("now")).at(-2), "gap:epoch!");
});

for (const [kept, rest] of [[2, ["e9", "e10"]], [0, []]]) {
  Deno.test(`RedisTransport signals a trim past its position that keeps ${kept}`, async () => {
    await using scene = await twoNodes();
    const { redis, proxy, b, reader } = scene;
    await proxy.stop();
    await publish(b, ids(10, 2));
    await cli(redis, "XTRIM", "mercure", "MAXLEN", kept);
    await proxy.start();
    await reader.through("gap:trimmed!");
    await publish(b, ["end"]);
    deepStrictEqual(await reader.through("end"), ["e1", "gap:trimmed!", ...rest, "end"]);
  });
}

Deno.test("RedisTransport sees no gap when a trim stops right at its position", async () => {
  await using scene = await twoNodes();
  await scene.proxy.stop();
  await publish(scene.b, ["e2", "e3"]);
  await cli(scene.redis, "XTRIM", "mercure", "MAXLEN", 2);
  await scene.proxy.start();
  deepStrictEqual(await scene.reader.through("e3"), ids(3));
});

Deno.test("RedisTransport answers a gap to a cursor whose index was evicted", async () => {
  await using scene = await twoNodes();
  const { redis, a, b, reader } = scene;
  const { checkpoint } = reader.subscription;
  await cli(redis, "DEL", "mercure:index");
  await publish(b, ["e2"]);
  deepStrictEqual(await reader.through("e2"), ids(2));
  deepStrictEqual(await replay(a, "e1"), ["earliest", ["gap:unknown_cursor"]]);
  deepStrictEqual(await replay(a, checkpoint), [checkpoint, ["e2"]]);
});

for (const fault of ["cut", "reset", "blackHole"]) {
  Deno.test(`RedisTransport stores a batch once when a ${fault} loses its reply`, async () => {
    await using scene = await twoNodes({ checkInterval: NEVER, connection: { readTimeout: 1000 } });
    const { redis, proxy, a, reader } = scene;
    await publish(a, ["warm"], { topics: ["other"] });
    let victim;
    let struck = false;
    proxy.onRequest = (chunk, link) => void (isWrite(chunk) && (victim ??= link));
    proxy.onReply = (_, link) => {
      if (link !== victim || struck) return true;
      struck = true;
      link[fault]();
      return false;
    };
    const keyed = a.dispatch({ topics: ["t"], id: "e2" }, { idempotencyKey: "k" });
    deepStrictEqual([await publish(a, ["e3"]), await keyed, struck], [["e3"], "e2", true]);
    await publish(a, ["e4"]);
    deepStrictEqual(await reader.through("e4"), ids(4));
    deepStrictEqual(await replay(a, "e2"), ["e2", ["e3", "e4"]]);
    equal(await cli(redis, "XLEN", "mercure"), 5);
  });
}

Deno.test("RedisTransport signals a gap to a cursor whose batch was lost and stored again", async () => {
  await using scene = await twoNodes({ checkInterval: NEVER });
  const { redis, proxy, a, b } = scene;
  const reader = await watch(b);
  await publish(a, ["e2"]);
  proxy.onReply = () => false;
  const sending = publish(a, ["X"]);
  await reader.through("X");
  await proxy.stop();
  await redis.restart();
  await publish(b, ["missed"]);
  proxy.onReply = undefined;
  await proxy.start();
  await sending;
  deepStrictEqual((await replay(b, "earliest"))[1], ["missed", "X"]);
  deepStrictEqual(await replay(b, "X"), ["earliest", ["gap:unknown_cursor"]]);
});

Deno.test("RedisTransport ignores an old batch that a stalled link delivers late", async () => {
  await using scene = await twoNodes({ checkInterval: NEVER, connection: { readTimeout: 1000 } });
  const { redis, proxy, a } = scene;
  await publish(a, ["e2"]);
  let held;
  proxy.onRequest = (chunk) => !(isWrite(chunk) && !held && (held = chunk));
  await publish(a, ["e3"]);
  await publish(a, ["e4"]);
  using late = await Deno.connect({ hostname: "127.0.0.1", port: redis.port });
  async function deliver() {
    await late.write(held);
    const reply = new Uint8Array(1024);
    await late.read(reply);
    return [String.fromCharCode(reply[0]), await cli(redis, "XLEN", "mercure")];
  }
  deepStrictEqual(await deliver(), ["*", 4]);
  await cli(redis, "FLUSHALL");
  deepStrictEqual(await deliver(), ["*", 0]);
});

Deno.test("RedisTransport honours an idempotency key on another node", async () => {
  await using scene = await twoNodes();
  const send = (transport) => transport.dispatch({ topics: ["t"] }, { idempotencyKey: "k" });
  equal(await send(scene.a), await send(scene.b));
  equal(await cli(scene.redis, "XLEN", "mercure"), 2);
  ok(await cli(scene.redis, "PTTL", "mercure:receipt:k") > 500_000);
});

Deno.test("RedisTransport fails a dispatch while Redis is away, and never delivers it", async () => {
  const states = [];
  await using scene = await twoNodes({
    dispatchTimeout: 300,
    onHealth: ({ ready }) => states.push(ready),
  });
  const { proxy, a, b, reader } = scene;
  await until(() => a.health().ready);
  await proxy.stop();
  await rejects(publish(a, ["refused"]), { code: "unavailable", message: /in 300 ms: ./ });
  await rejects(replay(a, "e1"), { code: "unavailable" });
  match(a.health().error.message, /Cannot use Redis/);
  await proxy.start();
  await publish(b, ["e2"]);
  deepStrictEqual(await reader.through("e2"), ids(2));
  await until(() => states.at(-1));
  ok(states.includes(false));
});

Deno.test("RedisTransport keeps a replay going through an outage", async () => {
  await using scene = await twoNodes({ dispatchTimeout: 1000 });
  const { proxy, b } = scene;
  await publish(b, ids(900, 2), { data: "x".repeat(2000) });
  await using cold = node(proxy.url, { dispatchTimeout: 1000 });
  const subscription = await until(() =>
    cold.subscribe({ matchers: [{ type: "exact", pattern: "t" }], cursor: "e1" }).catch(() => {})
  );
  await proxy.stop();
  await rejects(publish(cold, ["refused"]));
  const got = [];
  const reading = (async () => {
    for await (const item of subscription) if (got.push(item.id) === 899) break;
  })();
  for (const id of ["refused", "again"]) await rejects(publish(cold, [id]));
  ok(got.length < 899);
  await proxy.start();
  await reading;
  deepStrictEqual(got, ids(900, 2));
});

Deno.test("RedisTransport refuses at once past its queue's limit", async () => {
  const transport = node(`redis://127.0.0.1:${freePort()}`, { dispatchTimeout: 1000 });
  const data = "x".repeat(15 * 2 ** 20);
  const results = Array.from(
    { length: 10 },
    () => publish(transport, [""], { data }).catch((e) => e),
  );
  match((await Promise.race(results)).message, /waiting for Redis, which is the limit/);
  await transport.close();
  for (const error of await Promise.all(results)) equal(error.name, "TransportError");
});

Deno.test("RedisTransport waits for a Redis that starts after it", async () => {
  const port = freePort();
  await using transport = node(`redis://127.0.0.1:${port}`);
  const sending = publish(transport, ["e1"]);
  await until(() => transport.health().error);
  await using _redis = await startRedis({ port });
  await sending;
  await until(() => transport.health().ready);
  await transport.close();
});

Deno.test("RedisTransport refuses whole batches when Redis is full, and trims its way out", async () => {
  await using scene = await twoNodes();
  const { redis, a, b, reader } = scene;
  await publish(b, ids(200, 2), { data: "x".repeat(100_000) });
  await reader.through("e200");
  await cli(redis, "CONFIG", "SET", "maxmemory", "12mb");
  await rejects(publish(a, ["no", "nor"]), {
    code: "unavailable",
    message: /OOM.*raise maxmemory/s,
  });
  equal(await cli(redis, "XLEN", "mercure"), 200);
  await using _trimmer = node(redis.url, { size: 5 });
  await until(async () => await cli(redis, "XLEN", "mercure") === 5);
  await publish(a, ["e201"]);
  deepStrictEqual(await reader.through("e201"), ids(201));
});

Deno.test("RedisTransport keeps two databases of one server apart", async () => {
  await using redis = await startRedis();
  await using zero = node(`${redis.url}/0`);
  await using one = node(`${redis.url}/1`);
  const readers = [await watch(zero), await watch(one)];
  for (const id of ids(20)) await Promise.all([publish(zero, [id]), publish(one, [`b${id}`])]);
  deepStrictEqual(await readers[0].through("e20"), ids(20));
  deepStrictEqual(await readers[1].through("be20"), ids(20).map((id) => `b${id}`));
});

Deno.test("RedisTransport reports corrupt entries and frames, and goes on", async () => {
  await using scene = await twoNodes();
  const { redis, a, b, reader } = scene;
  const forged = JSON.stringify({ ID: "x\ndata: secret", Topics: ["t"], Data: "" });
  for (const text of ["{secret", "null", "[]", '{"ID":1}', forged]) {
    await cli(redis, "XADD", "mercure", "*", "data", text, "prev", "0-0");
    await cli(redis, "PUBLISH", "mercure:pubsub", text);
  }
  await cli(redis, "XADD", "mercure", "*", "other", "field");
  await cli(redis, "HSET", "mercure:index", "bad", "not a position");
  await publish(b, ["e2"]);
  deepStrictEqual(await reader.through("e2"), ids(2));
  deepStrictEqual(await replay(b, "e1"), ["e1", ["e2"]]);
  deepStrictEqual(await replay(b, "bad"), ["earliest", ["gap:unknown_cursor"]]);
  await until(() => a.errors.length === 7);
  equal(a.errors.filter((message) => /^Skipped entry \d+-\d+ of mercure/.test(message)).length, 6);
  ok(!a.errors.join().includes("secret"));
});

Deno.test("RedisTransport outlives callbacks that throw", async () => {
  const fail = () => {
    throw new Error("from a callback");
  };
  await using scene = await twoNodes({ onError: fail, onHealth: () => Promise.try(fail) });
  await cli(scene.redis, "PUBLISH", "mercure:pubsub", "garbage");
  await publish(scene.a, ["e2"]);
  deepStrictEqual(await scene.reader.through("e2"), ids(2));
});

Deno.test("RedisTransport signals a deleted stream to a checkpoint from before its first entry", async () => {
  await using redis = await startRedis();
  await using first = node(redis.url);
  const { checkpoint } = (await watch(first)).subscription;
  await first.close();
  await using transport = node(redis.url, { checkInterval: NEVER });
  await publish(transport, ["lost"]);
  await cli(redis, "DEL", "mercure");
  await publish(transport, ["kept"]);
  deepStrictEqual(await replay(transport, checkpoint), ["earliest", ["gap:epoch", "kept"]]);
});
