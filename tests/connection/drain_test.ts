import { deepEqual, equal, rejects } from "node:assert/strict";
import { getEventListeners } from "node:events";
import { Subscriber } from "../../connection/mod.ts";
import { Publisher } from "../../publish/mod.ts";
import { startProxy } from "../support/fault_proxy.ts";
import { freePort } from "../support/ports.ts";
import { cli } from "../support/redis_cli.ts";
import { startRedis } from "../support/redis_server.ts";
import { recorder, takeTexts } from "./support.ts";

// The larger backlog is more than a subscriber reads ahead, so it must wait for the reader.
for (const [count, size] of [[10, 1], [700, 65_536]]) {
  Deno.test(`Subscriber's drain delivers a backlog of ${count}, then ends the reader`, async () => {
    await using redis = await startRedis({ config: ["client-output-buffer-limit pubsub 0 0 0"] });
    const seen = recorder();
    const { signal } = new AbortController();
    const subscriber = new Subscriber(redis.url, { ...seen.options, signal });
    await using publisher = new Publisher(redis.url);
    await Promise.all([subscriber.subscribe("a"), subscriber.psubscribe("b*")]);
    const payloads = Array.from({ length: count }, (_, i) => String(i).padEnd(size));
    await Promise.all(payloads.map((payload, i) => publisher.publish("ab"[i % 2], payload)));

    const drained = Promise.all([subscriber.drain(), subscriber.drain()]);
    await rejects(subscriber.subscribe("a"), { code: "closed" });
    if (size === 1) await drained;
    else await rejects(subscriber.unsubscribeAll(), { code: "queue_full" });
    const numbers = await Array.fromAsync(subscriber, (message) => Number(message.text()));
    deepEqual(numbers, payloads.map(Number));
    await drained;
    equal(await publisher.publish("a", "late"), 0);
    deepEqual([seen.disconnects, seen.errors, getEventListeners(signal, "abort")], [[], [], []]);
  });
}

Deno.test("Subscriber's drain ends with no server, and reports a link lost meanwhile", async () => {
  const offline = new Subscriber(`127.0.0.1:${freePort()}`);
  offline.subscribe("a");
  await offline.drain();
  deepEqual(await Array.fromAsync(offline), []);

  await using redis = await startRedis();
  await using proxy = await startProxy(redis.port);
  const seen = recorder();
  const subscriber = new Subscriber(proxy.url, seen.options);
  await subscriber.subscribe("a");
  proxy.onRequest = (_, link) => (link.cut(), false);
  await subscriber.drain();
  deepEqual(seen.disconnects.map(({ code }) => code), ["connection_lost"]);
});

Deno.test("Subscriber's close and signal cut a drain short", async () => {
  await using redis = await startRedis();
  await using proxy = await startProxy(redis.port);
  const stuck = new Subscriber(proxy.url, { readTimeout: 0 });
  await stuck.subscribe("a");
  proxy.links[0].blackHole();
  await Promise.all([stuck.drain(), stuck.close()]);

  const abort = new AbortController();
  const subscriber = new Subscriber(redis.url, { signal: abort.signal });
  await subscriber.subscribe("a");
  for (const payload of ["1", "2"]) await cli(redis, "PUBLISH", "a", payload);
  await subscriber.drain();
  deepEqual(await takeTexts(subscriber), ["1"]);
  abort.abort();
  deepEqual(await Array.fromAsync(subscriber), []);
});

Deno.test("Subscriber's drain rejects a subscribe that Redis has not acknowledged", async () => {
  const subscriber = new Subscriber(`127.0.0.1:${freePort()}`);
  const subscribing = subscriber.subscribe("news");
  await subscriber.drain();
  await rejects(subscribing, { code: "closed" });
});
