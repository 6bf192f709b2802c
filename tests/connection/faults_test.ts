import { deepEqual, equal, match, ok } from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import { Subscriber } from "../../connection/mod.ts";
import { startProxy } from "../support/fault_proxy.ts";
import { cli } from "../support/redis_cli.ts";
import { startRedis } from "../support/redis_server.ts";
import { until } from "../support/until.ts";
import { callsOf, frame, recorder, startScriptedServer, takeTexts } from "./support.ts";

/** A subscriber to "news" behind a proxy. */
async function startScene(options = {}, config = []) {
  await using stack = new AsyncDisposableStack();
  const redis = stack.use(await startRedis({ config }));
  const proxy = stack.use(await startProxy(redis.port));
  const seen = recorder();
  const subscriber = stack.use(new Subscriber(proxy.url, { ...seen.options, ...options }));
  await subscriber.subscribe("news");
  const owned = stack.move();
  return {
    redis,
    proxy,
    seen,
    subscriber,
    /** Checks that, on that connection, the next message is the next one published. */
    async expectHealed(connection = 2) {
      await seen.connected(connection);
      await cli(redis, "PUBLISH", "news", "healed");
      deepEqual(await takeTexts(subscriber), ["healed"]);
    },
    [Symbol.asyncDispose]: () => owned.disposeAsync(),
  };
}

Deno.test("Subscriber gives no partial message after a cut at any byte of a frame", async () => {
  await using scene = await startScene();
  const { proxy, redis, seen } = scene;
  const { length } = frame(["message", "news", "torn"]);
  for (let offset = 0; offset < length; offset++) {
    proxy.links.at(-1).cutAfter(offset);
    if (offset > 0) await cli(redis, "PUBLISH", "news", "torn");
    await scene.expectHealed(offset + 2);
  }
  deepEqual(seen.disconnects.map(({ code }) => code), Array(length).fill("connection_lost"));
});

Deno.test("Subscriber heals after a cut at any byte of the handshake", async () => {
  await using scene = await startScene({ maxReconnectDelay: 1 });
  const { length } = "+PONG\r\n" + frame(["subscribe", "news", 1]);
  let offset = 0;
  scene.proxy.onLink = (link) => offset < length && link.cutAfter(offset++);
  scene.proxy.links[0].cut();
  await scene.expectHealed();
  deepEqual([scene.seen.disconnects.length, scene.seen.errors.length], [1, length]);
});

const FAULTS = {
  "a reset": [({ proxy }) => proxy.links[0].reset(), "connection_lost"],
  "CLIENT KILL": [({ redis }) => cli(redis, "CLIENT", "KILL", "TYPE", "pubsub"), "connection_lost"],
  "garbage": [({ proxy }) => proxy.links[0].inject("\x00garbage\r\n"), "protocol_error"],
  "a reply to nothing": [({ proxy }) => proxy.links[0].inject("+OK\r\n"), "protocol_error"],
  "a message with no payload": [
    ({ proxy }) => proxy.links[0].inject(frame(["message", "news"])),
    "protocol_error",
  ],
};
for (const [name, [cause, code]] of Object.entries(FAULTS)) {
  Deno.test(`Subscriber reports ${name}, and heals`, async () => {
    await using scene = await startScene();
    await cause(scene);
    equal((await scene.seen.disconnect()).code, code);
    await scene.expectHealed();
  });
}

const STALLS = {
  "a black hole": (link) => link.blackHole(),
  "a paused link": (link) => link.pause(),
  "a frame that never ends": (link) => link.inject("$1000000\r\n"),
};
for (const [name, stall] of Object.entries(STALLS)) {
  Deno.test(`Subscriber's keepalive notices ${name}`, async () => {
    await using scene = await startScene({ keepAliveInterval: 300, readTimeout: 0 });
    stall(scene.proxy.links[0]);
    match((await scene.seen.disconnect()).message, /nothing came for 1200 ms/);
    await scene.expectHealed();
  });
}

Deno.test("Subscriber delivers the messages that came before garbage", async () => {
  await using scene = await startScene();
  scene.proxy.links[0].inject(frame(["message", "news", "good"]) + "?\r\n");
  deepEqual(await takeTexts(scene.subscriber), ["good"]);
  await scene.expectHealed();
});

Deno.test("Subscriber loses nothing over a short pause of the link", async () => {
  await using scene = await startScene();
  scene.proxy.links[0].pause();
  await cli(scene.redis, "PUBLISH", "news", "late");
  scene.proxy.links[0].resume();
  deepEqual([await takeTexts(scene.subscriber), scene.seen.disconnects], [["late"], []]);
});

Deno.test("Subscriber pings only when idle, and then the read timeout does not apply", async () => {
  await using scene = await startScene({ keepAliveInterval: 600, readTimeout: 500 });
  const before = await callsOf(scene.redis, "ping");
  for (const end = performance.now() + 1300; performance.now() < end; await delay(20)) {
    scene.proxy.links[0].inject(frame(["message", "news", ""]));
  }
  equal(await callsOf(scene.redis, "ping"), before);
  await until(async () => await callsOf(scene.redis, "ping") >= before + 2);
  deepEqual(scene.seen.disconnects, []);
  scene.proxy.links[0].blackHole();
  match((await scene.seen.disconnect()).message, /nothing came for 2400 ms/);
});

Deno.test("Subscriber with the keepalive off is guarded by the read timeout", async () => {
  await using scene = await startScene({ keepAliveInterval: 0, readTimeout: 700 });
  match((await scene.seen.disconnect()).message, /nothing came for 700 ms/);
  await scene.seen.connected(2);
  // One for each handshake.
  ok(await callsOf(scene.redis, "ping") <= scene.proxy.accepted);
});

Deno.test("Subscriber does not take a blocked event loop for a stall", async () => {
  await using scene = await startScene({ keepAliveInterval: 200 });
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1000);
  await scene.expectHealed(1);
  deepEqual(scene.seen.disconnects, []);
});

Deno.test("Subscriber gets past a server that accepts and says nothing", async () => {
  await using scene = await startScene({ dialTimeout: 500 });
  scene.proxy.onLink = (link) => scene.proxy.accepted === 2 && link.blackHole();
  scene.proxy.links[0].cut();
  match((await scene.seen.error("timeout")).message, /not ready within 500 ms/);
  await scene.expectHealed();
});

Deno.test("Subscriber restores 1,000 channels after refusals and a cut at 400 acks", async () => {
  await using redis = await startRedis();
  await using proxy = await startProxy(redis.port);
  await proxy.stop();
  const channels = Array.from({ length: 1000 }, (_, i) => `channel:${i}`);
  const acks = channels.slice(0, 400).map((name, i) => frame(["subscribe", name, i + 1])).join("");
  const opening = `+PONG\r\n*3\r\n$6\r\nmaster\r\n:0\r\n*0\r\n${acks}`;
  proxy.onLink = (link) => proxy.accepted === 1 && link.cutAfter(opening.length);
  const seen = recorder();
  let active;
  await using subscriber = new Subscriber(proxy.url, {
    ...seen.options,
    onConnect: () => active = cli(redis, "PUBSUB", "CHANNELS"),
  });
  const subscribed = subscriber.subscribe(...channels);
  await until(() => seen.errors.length >= 3);
  await proxy.start();
  await subscribed;
  deepEqual((await active).sort(), channels.toSorted());
  deepEqual([proxy.accepted, seen.disconnects[0].code], [2, "connection_lost"]);
  await until(async () => await cli(redis, "PUBLISH", "channel:0", "x") === 1);
});

Deno.test("Subscriber has one connection and gets one message after four restarts", async () => {
  await using redis = await startRedis();
  const seen = recorder();
  await using subscriber = new Subscriber(redis.url, { ...seen.options, clientName: "once" });
  await subscriber.subscribe("news");
  for (let restart = 1; restart <= 4; restart++) {
    await redis.restart();
    await seen.connected(restart + 1);
  }
  equal(await cli(redis, "PUBLISH", "news", "one"), 1);
  await cli(redis, "PUBLISH", "news", "end");
  deepEqual(await takeTexts(subscriber, 2), ["one", "end"]);
  equal((await cli(redis, "CLIENT", "LIST")).match(/name=once/g).length, 1);
  deepEqual([seen.connects, seen.disconnects.length], [5, 4]);
});

Deno.test("Subscriber waits out LOADING", async () => {
  await using scene = await startScene();
  let refusals = 2;
  scene.proxy.onRequest = (_, link) => {
    if (refusals-- <= 0) return;
    link.inject("-LOADING Redis is loading the dataset in memory\r\n");
    return false;
  };
  scene.proxy.links[0].cut();
  match((await scene.seen.error("not_ready")).message, /LOADING/);
  await scene.expectHealed();
});

Deno.test("Subscriber keeps a subscription that Redis puts off with BUSY", async () => {
  let refusals = 3;
  await using server = await startScriptedServer(([name]) => {
    if (name === "SUBSCRIBE" && refusals-- > 0) return "-BUSY Redis is busy running a script\r\n";
  });
  const seen = recorder();
  await using subscriber = new Subscriber(server.url, seen.options);
  await subscriber.subscribe("news");
  deepEqual(seen.errors.map(({ code }) => code), ["BUSY", "BUSY", "BUSY"]);
});

Deno.test("Subscriber takes no other reply for an acknowledgement", async () => {
  const wrong = ["+OK\r\n", frame(["subscribe", "other", 1])];
  await using server = await startScriptedServer(([name]) => {
    if (name === "SUBSCRIBE") return wrong.shift();
  });
  const seen = recorder();
  await using subscriber = new Subscriber(server.url, seen.options);
  await subscriber.subscribe("news");
  deepEqual(seen.errors.map(({ code }) => code), ["protocol_error", "protocol_error"]);
});

Deno.test("Subscriber's maxReconnectDelay caps the backoff", async () => {
  await using scene = await startScene({ maxReconnectDelay: 2 });
  await scene.proxy.stop();
  // With no cap, 60 attempts would take longer than the universe has.
  await until(() => scene.seen.errors.length >= 60);
  await scene.proxy.start();
  await scene.expectHealed();
});
