// Subscribers across nodes.
import { deepStrictEqual, equal } from "node:assert/strict";
import { startProxy } from "../support/fault_proxy.ts";
import { cli } from "../support/redis_cli.ts";
import { startRedis } from "../support/redis_server.ts";
import { until } from "../support/until.ts";
import { commandCounts, node, presence, publish, watch } from "./_support.ts";

/** Node `a` is behind a proxy and has the subscriber "ann". Two other nodes watch. */
async function threeNodes(options = {}) {
  const stack = new AsyncDisposableStack();
  const redis = stack.use(await startRedis());
  const proxy = stack.use(await startProxy(redis.port));
  const lease = 1500;
  const a = stack.use(node(proxy.url, { lease, ...options }));
  const b = stack.use(node(redis.url, { lease }));
  stack.use(node(redis.url, { lease }));
  const { items, through } = await watch(b);
  const ann = await a.subscribe({ matchers: [], presence: presence("ann") });
  const events = () => items.map((item) => item.data ?? "gap");
  return {
    ...{ redis, proxy, a, b, ann },
    listed: async () => (await b.getSubscribers()).subscribers.map(({ id }) => id).sort(),
    /** All the events, once there are so many and a later update has come through. */
    async events(count) {
      await until(() => items.length >= count, `${count} events`);
      await publish(b, ["end"]);
      await through("end");
      return events().slice(0, -1);
    },
    [Symbol.asyncDispose]: () => stack.disposeAsync(),
  };
}

Deno.test("RedisTransport reports a dead node's subscribers gone, once", async () => {
  await using scene = await threeNodes();
  const names = Array.from({ length: 600 }, (_, i) => `s${i}`);
  await Promise.all(names.map((id) => scene.a.subscribe({ matchers: [], presence: presence(id) })));
  deepStrictEqual(await scene.listed(), ["ann", ...names].sort());
  await scene.proxy.stop();
  await until(async () => await cli(scene.redis, "ZCARD", "mercure:nodes") === 0);
  const all = ["ann", ...names].flatMap((id) => [`+${id}`, `-${id}`]);
  deepStrictEqual((await scene.events(all.length)).sort(), all.sort());
  deepStrictEqual(await scene.listed(), []);
  await scene.proxy.start();
});

Deno.test("RedisTransport registers its subscribers again after a pause", async () => {
  await using scene = await threeNodes();
  await scene.proxy.stop();
  await until(async () => (await scene.listed()).length === 0);
  await scene.proxy.start();
  deepStrictEqual(await scene.events(3), ["+ann", "-ann", "+ann"]);
  deepStrictEqual(await scene.listed(), ["ann"]);
});

Deno.test("RedisTransport registers its subscribers again after a flush", async () => {
  await using scene = await threeNodes();
  await until(async () => (await scene.listed()).length === 1);
  await cli(scene.redis, "FLUSHALL");
  await until(async () => (await scene.listed()).length === 1);
  deepStrictEqual((await scene.events(2)).slice(-2), ["gap", "+ann"]);
});

Deno.test("RedisTransport makes good the joins and leaves that an outage failed", async () => {
  await using scene = await threeNodes({ lease: 600_000, dispatchTimeout: 1000 });
  await scene.proxy.stop();
  await until(() => !scene.a.health().ready);
  scene.ann.close();
  await scene.a.subscribe({ matchers: [], presence: presence("bob") });
  await scene.proxy.start();
  deepStrictEqual(await scene.events(3), ["+ann", "-ann", "+bob"]);
  deepStrictEqual(await scene.listed(), ["bob"]);
});

Deno.test("RedisTransport leaves nothing behind when it closes", async () => {
  await using scene = await threeNodes({ lease: 600_000 });
  await scene.a.close();
  deepStrictEqual(await scene.events(2), ["+ann", "-ann"]);
  equal(await cli(scene.redis, "EXISTS", "mercure:nodes"), 0);
  deepStrictEqual(await cli(scene.redis, "KEYS", "mercure:presence:*"), []);
});

Deno.test("RedisTransport removes a dead node's corrupt record", async () => {
  await using redis = await startRedis();
  await cli(redis, "HSET", "mercure:presence:dead", "a", "{", "b", '{"left":[{}]}');
  await cli(redis, "ZADD", "mercure:nodes", 1, "dead");
  await using transport = node(redis.url, { lease: 500 });
  await until(async () =>
    await cli(redis, "EXISTS", "mercure:nodes", "mercure:presence:dead") === 0
  );
  deepStrictEqual(transport.errors, ["Dropped a subscriber's record that is not valid"]);
});

Deno.test("RedisTransport gives others the time to return when it starts after an outage", async () => {
  await using redis = await startRedis();
  await cli(redis, "HSET", "mercure:presence:away", "ann", '{"left":[]}');
  await cli(redis, "ZADD", "mercure:nodes", 1, "away");
  await using _fresh = node(redis.url, { lease: 600_000 });
  await until(async () => (await commandCounts(redis)).zrangebyscore > 5);
  equal(await cli(redis, "HLEN", "mercure:presence:away"), 1);
});
