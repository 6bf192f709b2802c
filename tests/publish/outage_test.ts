import { deepEqual, equal, match, ok, rejects } from "node:assert/strict";
import { Subscriber } from "../../connection/mod.ts";
import { Publisher } from "../../publish/mod.ts";
import { callsOf, recorder, startScriptedServer, takeTexts } from "../connection/support.ts";
import { startProxy } from "../support/fault_proxy.ts";
import { freePort } from "../support/ports.ts";
import { cli } from "../support/redis_cli.ts";
import { startRedis } from "../support/redis_server.ts";
import { until } from "../support/until.ts";

/** A publisher behind a proxy, and a subscriber to "news" that is not. */
async function startScene(options = {}) {
  await using stack = new AsyncDisposableStack();
  const redis = stack.use(await startRedis());
  const proxy = stack.use(await startProxy(redis.port));
  const subscriber = stack.use(new Subscriber(redis.url));
  const seen = recorder();
  const publisher = stack.use(new Publisher(proxy.url, { ...seen.options, ...options }));
  await Promise.all([subscriber.subscribe("news"), seen.connected()]);
  const owned = stack.move();
  const dispose = () => owned.disposeAsync();
  return { redis, proxy, subscriber, seen, publisher, [Symbol.asyncDispose]: dispose };
}

Deno.test("Publisher holds messages in order over an outage, but not aborted ones", async () => {
  await using scene = await startScene();
  const { proxy, publisher } = scene;
  await proxy.stop();
  await scene.seen.disconnect();
  equal(publisher.connected, false);
  publisher.send("news", "1");
  const signal = AbortSignal.timeout(10);
  await rejects(publisher.publish("news", "never", { signal }), { name: "TimeoutError" });
  const confirmed = publisher.publish("news", "2");
  publisher.send("news", "3");
  equal(publisher.pending, 3);
  await proxy.start();
  equal(await confirmed, 1);
  deepEqual([await takeTexts(scene.subscriber, 3), publisher.dropped], [["1", "2", "3"], 0]);
});

Deno.test("Publisher never sends twice after a cut at any byte of the reply", async () => {
  await using scene = await startScene({ keepAliveInterval: 0 });
  const { proxy, publisher, seen } = scene;
  for (let offset = 0; offset < ":1\r\n".length; offset++) {
    proxy.onReply = (_, link) => link.cutAfter(offset);
    const lost = publisher.publish("news", String(offset)).finally(() => proxy.onReply = undefined);
    await rejects(lost, { code: "connection_lost", outcomeUnknown: true, message: /unknown/ });
    await seen.connected(offset + 2);
  }
  await publisher.publish("news", "end");
  deepEqual(await takeTexts(scene.subscriber, 5), ["0", "1", "2", "3", "end"]);
});

Deno.test("Publisher keeps what a stuck write had not reached", async () => {
  await using scene = await startScene({ writeTimeout: 500, maxQueueBytes: 128 << 20 });
  scene.proxy.links[0].pause();
  const stuck = scene.publisher.publish("nobody", new Uint8Array(64 << 20));
  await new Promise((resolve) => setTimeout(resolve));
  const behind = scene.publisher.publish("news", "kept");
  await rejects(stuck, { code: "timeout", outcomeUnknown: true });
  equal(await behind, 1);
});

const FAULTS = {
  "a reset": [(link) => link.reset(), "connection_lost"],
  "garbage": [(link) => link.inject("garbage\r\n"), "protocol_error"],
  "a reply that is no count": [(link) => link.inject("+OK\r\n"), "protocol_error"],
  "a black hole": [(link) => link.blackHole(), "timeout"],
};
for (const [name, [fault, code]] of Object.entries(FAULTS)) {
  Deno.test(`Publisher reports ${name} to its caller and to onDrop, and heals`, async () => {
    const drops = [];
    const onDrop = (error) => drops.push([error.code, error.outcomeUnknown]);
    await using scene = await startScene({ readTimeout: 1000, keepAliveInterval: 0, onDrop });
    scene.proxy.onRequest = (_, link) => {
      scene.proxy.onRequest = undefined;
      fault(link);
      return false;
    };
    const lost = scene.publisher.publish("news", "lost");
    scene.publisher.send("news", "lost");
    await rejects(lost, { code, outcomeUnknown: true });
    equal(await scene.publisher.publish("news", "healed"), 1);
    deepEqual(await takeTexts(scene.subscriber), ["healed"]);
    deepEqual([drops, scene.seen.disconnects[0].code], [[[code, true]], code]);
  });
}

Deno.test("Publisher's keepalive notices a black hole while it is idle", async () => {
  await using scene = await startScene({ keepAliveInterval: 300 });
  scene.proxy.links[0].blackHole();
  equal((await scene.seen.disconnect()).code, "timeout");
  equal(await scene.publisher.publish("news", "x"), 1);
});

Deno.test("Publisher waits out a real server's LOADING after a restart", async () => {
  await using redis = await startRedis({ config: ["rdbcompression no"] });
  await cli(redis, "EVAL", "for i = 1, 200 do redis.call('SET', i, ('x'):rep(65536)) end", 0);
  await cli(redis, "SAVE");
  // Redis 5 cannot be made to load slowly, so there this is a plain restart.
  const canDelay = (await cli(redis, "CONFIG", "GET", "key-load-delay")).length > 0;
  const slow = "key-load-delay 10000\n";
  if (canDelay) await Deno.writeTextFile(`${redis.dir}/redis.conf`, slow, { append: true });
  const seen = recorder();
  await using publisher = new Publisher(redis.url, seen.options);
  await seen.connected();
  await redis.restart();
  await seen.disconnect();
  equal(await publisher.publish("news", "x"), 0);
  if (canDelay) match((await seen.error("not_ready")).message, /LOADING/);
});

Deno.test("Publisher fails what waits past the queue timeout, and names the cause", async () => {
  await using publisher = new Publisher(`127.0.0.1:${freePort()}`, { queueTimeout: 500 });
  publisher.send("news", "x");
  await rejects(publisher.publish("news", "x"), {
    code: "timeout",
    message: /refused/,
    outcomeUnknown: false,
  });
  deepEqual([publisher.dropped, publisher.pending], [1, 0]);
});

Deno.test("Publisher with a wrong password fails each call, and heals when it is right", async () => {
  await using redis = await startRedis({ config: ["requirepass old"] });
  const url = `redis://:new@127.0.0.1:${redis.port}`;
  await using publisher = new Publisher(url, { maxReconnectDelay: 50 });
  await rejects(publisher.publish("news", "x"), { code: "auth_failed" });
  equal(publisher.send("news", "x"), false);
  await cli({ ...redis, password: "old" }, "CONFIG", "SET", "requirepass", "new");
  await until(() => publisher.connected);
  equal(await publisher.publish("news", "x"), 0);
});

Deno.test("Publisher notices that its server has become a replica, while busy", async () => {
  await using promoted = await startRedis();
  await using scene = await startScene({ keepAliveInterval: 300 });
  const busy = setInterval(() => scene.publisher.send("busy", "x"), 5);
  await cli(scene.redis, "REPLICAOF", "127.0.0.1", promoted.port);
  equal((await scene.seen.disconnect()).code, "not_master");
  clearInterval(busy);
  const held = scene.publisher.publish("news", "x");
  const dials = scene.proxy.accepted;
  await until(() => scene.proxy.accepted > dials + 1);
  equal(scene.seen.connects, 1);
  // As when a managed service points its name at the new master.
  scene.proxy.target = promoted.port;
  equal(await held, 0);
  ok(await callsOf(promoted, "publish") >= 1);
});

Deno.test("Publisher warns once of a server that is a replica from the start", async () => {
  await using replica = await startRedis({ config: [`replicaof 127.0.0.1 ${freePort()}`] });
  const seen = recorder();
  await using publisher = new Publisher(replica.url, { ...seen.options, keepAliveInterval: 300 });
  equal(await publisher.publish("news", "x"), 0);
  await until(async () => await callsOf(replica, "role") > 2);
  deepEqual([seen.errors.map(({ code }) => code), seen.disconnects], [["not_master"], []]);
});

Deno.test("Publisher dials again on READONLY, where ROLE is refused", async () => {
  let refusals = 1;
  await using server = await startScriptedServer(([name]) => {
    if (name === "ROLE") return "-ERR unknown command 'ROLE'\r\n";
    if (name === "PUBLISH") return refusals-- > 0 ? "-READONLY not here\r\n" : ":3\r\n";
  });
  const seen = recorder();
  await using publisher = new Publisher(server.url, seen.options);
  equal(await publisher.publish("news", "x"), 3);
  deepEqual([seen.connects, seen.disconnects[0].code], [2, "not_master"]);
});
