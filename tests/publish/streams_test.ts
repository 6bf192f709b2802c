import { deepEqual, equal, ok, rejects } from "node:assert/strict";
import { Subscriber } from "../../connection/mod.ts";
import { Publisher } from "../../publish/mod.ts";
import { startScriptedServer, takeTexts } from "../connection/support.ts";
import { freePort } from "../support/ports.ts";
import { startRedis } from "../support/redis_server.ts";
import { until } from "../support/until.ts";

const NUMBERS = Array.from({ length: 5000 }, (_, i) => String(i));
const news = (payload) => ({ channel: "news", payload });

/** Answers a publish with its payload as the count, or with an error for "bad". */
function startEcho() {
  return startScriptedServer(([name, , payload]) => {
    if (name === "PUBLISH") return payload === "bad" ? "-ERR bad\r\n" : `:${payload}\r\n`;
  });
}

Deno.test("publishAll yields the counts in order, within a small queue too", async () => {
  await using server = await startEcho();
  for (const maxQueueLength of [undefined, 50]) {
    await using publisher = new Publisher(server.url, { maxQueueLength });
    deepEqual(await Array.fromAsync(publisher.publishAll(NUMBERS.map(news))), NUMBERS.map(Number));
    deepEqual(await Array.fromAsync(publisher.publishAll([])), []);
  }
});

Deno.test("publishAll yields a count while its source is waiting", async () => {
  await using server = await startEcho();
  await using publisher = new Publisher(server.url);
  const { readable, writable } = new TransformStream();
  const source = writable.getWriter();
  source.write(news("1"));
  const counts = [];
  for await (const count of publisher.publishAll(readable)) {
    if (counts.push(count) < 3) source.write(news(String(count + 1)));
    else source.close();
  }
  deepEqual(counts, [1, 2, 3]);
});

Deno.test("publishAll runs a bounded way ahead, and a break ends its source", async () => {
  await using server = await startEcho();
  await using publisher = new Publisher(server.url);
  let [made, ended] = [0, false];
  function* endless() {
    try {
      for (;;) yield news(String(made++));
    } finally {
      ended = true;
    }
  }
  for await (const _ of publisher.publishAll(endless())) {
    await until(() => made >= 1024 && publisher.pending === 0);
    break;
  }
  await until(() => ended);
  ok(made <= 1025, `${made} messages were taken`);
});

Deno.test("publishAll throws a failure in its place", async () => {
  await using server = await startEcho();
  await using publisher = new Publisher(server.url);
  function* broken() {
    yield news("1");
    throw new Error("source");
  }
  for (
    const [source, error] of [
      [["1", "bad", "bad"].map(news), /ERR bad/],
      [[news("1"), null], TypeError],
      [broken(), /source/],
    ]
  ) {
    const counts = publisher.publishAll(source);
    equal((await counts.next()).value, 1);
    await rejects(counts.next(), error);
  }
});

Deno.test("publishAll and writable take back what waits when they are aborted", async () => {
  await using publisher = new Publisher(`127.0.0.1:${freePort()}`, { maxQueueLength: 8 });
  const abort = new AbortController();
  const counts = publisher.publishAll(NUMBERS.map(news), { signal: abort.signal }).next();
  await until(() => publisher.pending === 4);
  abort.abort();
  await rejects(counts, { name: "AbortError" });
  equal(publisher.pending, 0);

  const writer = publisher.writable.getWriter();
  const writes = Promise.allSettled(NUMBERS.map((number) => writer.write(news(number))));
  await until(() => publisher.pending === 4);
  await Promise.all([writer.abort().catch(() => {}), writes]);
  equal(publisher.pending, 0);
});

Deno.test("writable publishes a piped stream in order, and leaves the publisher open", async () => {
  await using redis = await startRedis();
  await using subscriber = new Subscriber(redis.url);
  await subscriber.subscribe("news");
  await using publisher = new Publisher(redis.url);
  await ReadableStream.from(NUMBERS.map(news)).pipeTo(publisher.writable);
  equal(publisher.pending, 0);
  await ReadableStream.from([news("again")]).pipeTo(publisher.writable);
  deepEqual(await takeTexts(subscriber, NUMBERS.length + 1), [...NUMBERS, "again"]);
});

Deno.test("writable relays a subscriber's messages to another server", async () => {
  await using from = await startRedis();
  await using to = await startRedis();
  await using upstream = new Subscriber(from.url);
  await using downstream = new Subscriber(to.url);
  await using origin = new Publisher(from.url);
  await using relay = new Publisher(to.url);
  await Promise.all([upstream.psubscribe("*"), downstream.subscribe("news")]);
  const piping = upstream.readable.pipeTo(relay.writable);
  await origin.publish("news", "x");
  deepEqual(await takeTexts(downstream), ["x"]);
  await upstream.close();
  await piping;
});

Deno.test("writable errors on a refusal, even of its last message", async () => {
  await using server = await startEcho();
  await using publisher = new Publisher(server.url);
  for (const payloads of [["1", "bad"], ["bad", ...NUMBERS]]) {
    await rejects(ReadableStream.from(payloads.map(news)).pipeTo(publisher.writable), /ERR bad/);
  }
  await rejects(ReadableStream.from(["text"]).pipeTo(publisher.writable), TypeError);
  equal(await publisher.publish("news", "7"), 7);
});
