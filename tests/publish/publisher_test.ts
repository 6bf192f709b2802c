import { deepEqual, equal, match, ok, rejects, throws } from "node:assert/strict";
import { Connection, Subscriber } from "../../connection/mod.ts";
import { Publisher } from "../../publish/mod.ts";
import {
  bytes,
  frame,
  HAS_ACL,
  HAS_SHARDS,
  startScriptedServer,
  take,
  takeTexts,
} from "../connection/support.ts";
import { startProxy } from "../support/fault_proxy.ts";
import { freePort } from "../support/ports.ts";
import { startRedis } from "../support/redis_server.ts";
import { until } from "../support/until.ts";

Deno.test("Publisher gives receiver counts, for text, bytes and JSON, in call order", async () => {
  await using redis = await startRedis();
  await using subscriber = new Subscriber(redis.url);
  await subscriber.subscribe("news");
  await using publisher = new Publisher(redis.url);
  const reused = bytes("two");
  const results = [
    publisher.publish("news", "é"),
    publisher.publish(bytes("news"), reused),
    publisher.send("news", ""),
    publisher.publishJson("news", { n: 4 }),
    publisher.sendJson("news", null),
    publisher.publish("nobody", "x"),
  ];
  reused.fill(0);
  deepEqual(await Promise.all(results), [1, 1, true, 1, true, 0]);
  deepEqual(await takeTexts(subscriber, 5), ["é", "two", "", '{"n":4}', "null"]);
  deepEqual([publisher.pending, publisher.dropped, publisher.connected], [0, 0, true]);
});

Deno.test("Publisher writes one tick's messages at once", async () => {
  await using redis = await startRedis();
  await using proxy = await startProxy(redis.port);
  await using publisher = new Publisher(proxy.url, { keepAliveInterval: 0 });
  await publisher.publish("news", "x");
  let writes = 0;
  proxy.onRequest = () => void writes++;
  await Promise.all(Array.from({ length: 100 }, () => publisher.publish("news", "x")));
  equal(writes, 1);
});

Deno.test("Publisher publishes sharded, or says that the server cannot", async () => {
  await using redis = await startRedis();
  await using publisher = new Publisher(redis.url);
  const publish = () => publisher.publishJson("a", 1, { sharded: true });
  if (!HAS_SHARDS) return await rejects(publish(), /unknown command/);
  await using subscriber = new Subscriber(redis.url);
  await subscriber.ssubscribe("a");
  equal(await publish(), 1);
  equal((await take(subscriber))[0].kind, "smessage");
});

Deno.test("Publisher rejects a refused publish, and reports a refused send", async () => {
  await using redis = await startRedis({
    config: [HAS_ACL ? "user default on nopass resetchannels +@all" : 'rename-command PUBLISH ""'],
  });
  const drops = [];
  const onDrop = (error, message) => drops.push([error.name, message.payload]);
  await using publisher = new Publisher(redis.url, { onDrop });
  equal(publisher.send("secret", "sent"), true);
  await rejects(publisher.publish("secret", "x"), { name: "RespError" });
  deepEqual([drops, publisher.dropped], [[["RespError", "sent"]], 1]);
});

Deno.test("Publisher rejects bad input, and its send reports it without throwing", async () => {
  await using redis = await startRedis();
  const errors = [];
  await using publisher = new Publisher(redis.url, { onError: (error) => errors.push(error) });
  const cycle = {};
  cycle.self = cycle;
  await rejects(publisher.publish("news", { n: 1 }), /payload must be a string/);
  await rejects(publisher.publish(undefined, "x"), /channel must be a string/);
  for (const value of [undefined, 1n, cycle]) {
    await rejects(publisher.publishJson("news", value), TypeError);
    equal(publisher.sendJson("news", value), false);
  }
  equal(publisher.send("news", 5), false);
  deepEqual(errors.map(({ name }) => name), Array(4).fill("TypeError"));
  equal(await publisher.publish("news", "x"), 0);
  throws(() => new Publisher("http://cache"), TypeError);
  throws(() => new Publisher(redis.url, { maxQueueLength: 0 }), RangeError);
});

Deno.test("Publisher takes :7 behind an attribute and a push", async () => {
  await using server = await startScriptedServer(([name]) => {
    if (name === "PUBLISH") return `|1\r\n+a\r\n:1\r\n${frame(["message", "a", "b"], ">")}:7\r\n`;
  });
  await using publisher = new Publisher(server.url, { protocol: 3 });
  equal(await publisher.publish("news", "x"), 7);
});

Deno.test("Publisher gives an aborted call's reply to nobody else", async () => {
  await using server = await startScriptedServer(([name]) => name === "PUBLISH" ? "" : undefined);
  await using publisher = new Publisher(server.url);
  const abort = new AbortController();
  const calls = [undefined, abort.signal, abort.signal, undefined]
    .map((signal) => publisher.publish("news", "x", { signal }).catch((error) => error.name));
  await until(() => server.commands.filter(([name]) => name === "PUBLISH").length === 4);
  abort.abort();
  [...server.sockets][0].write(":1\r\n:2\r\n:3\r\n:4\r\n");
  deepEqual(await Promise.all(calls), [1, "AbortError", "AbortError", 4]);
  await rejects(publisher.publish("news", "x", { signal: abort.signal }), { name: "AbortError" });
  equal(publisher.pending, 0);
});

Deno.test("Publisher's queue takes its limit, and refuses one more", async () => {
  const url = `127.0.0.1:${freePort()}`;
  const drops = [];
  const onDrop = (error, { payload }) => {
    drops.push([error.code, payload]);
    byLength.send("c", "a send from onDrop is counted, and not reported again");
  };
  await using byLength = new Publisher(url, { maxQueueLength: 2, closeTimeout: 0, onDrop });
  deepEqual(["1", "2", "3"].map((payload) => byLength.send("c", payload)), [true, true, false]);
  await rejects(byLength.publish("c", "4"), { code: "queue_full", outcomeUnknown: false });
  deepEqual([drops, byLength.dropped], [[["queue_full", "3"]], 2]);

  await using byBytes = new Publisher(url, { maxQueueBytes: 10, closeTimeout: 0 });
  deepEqual(["1234", "1234", ""].map((payload) => byBytes.send("c", payload)), [true, true, false]);
  await using empty = new Publisher(url, { maxQueueBytes: 10, closeTimeout: 0 });
  ok(empty.send("c", "an empty queue takes any size"));
});

Deno.test("Publisher's close flushes the queue, even before it has connected", async () => {
  await using redis = await startRedis();
  await using subscriber = new Subscriber(redis.url);
  await subscriber.subscribe("news");
  const publisher = new Publisher(redis.url);
  const numbers = Array.from({ length: 20_000 }, (_, i) => String(i));
  for (const number of numbers) publisher.send("news", number);
  await Promise.all([publisher.close(), publisher.close()]);
  equal(publisher.dropped, 0);
  deepEqual(await takeTexts(subscriber, numbers.length), numbers);
  await rejects(publisher.publish("news", "x"), { code: "closed" });
  equal(publisher.send("news", "x"), false);
});

Deno.test("Publisher's close gives up at its limit, and its signal does at once", async () => {
  await using server = await startScriptedServer(([name]) => name === "PUBLISH" ? "" : undefined);
  const drops = [];
  const onDrop = ({ code, outcomeUnknown }) => drops.push([code, outcomeUnknown]);
  const unanswered = new Publisher(server.url, { closeTimeout: 50, onDrop });
  await until(() => unanswered.connected);
  unanswered.send("news", "x");
  await unanswered.close();

  const abort = new AbortController();
  const options = { closeTimeout: 1e9, queueTimeout: 0, signal: abort.signal, onDrop };
  const offline = new Publisher(`127.0.0.1:${freePort()}`, options);
  offline.send("news", "x");
  const closing = offline.close();
  abort.abort();
  await closing;
  deepEqual(drops, [["closed", true], ["closed", false]]);
});

Deno.test("Publisher.wrap sends through a connection that it does not own", async () => {
  await using redis = await startRedis();
  await using subscriber = new Subscriber(redis.url);
  await subscriber.subscribe("news");
  const connection = await Connection.connect(redis.url);
  const drops = [];
  const wrapped = Publisher.wrap(connection, {
    maxQueueLength: 2,
    onDrop: (error) => drops.push(error.code),
  });
  deepEqual([wrapped.send("news", "x"), wrapped.sendJson("news", [1])], [true, true]);
  equal(wrapped.send("news", "over"), false);
  deepEqual(await takeTexts(subscriber, 2), ["x", "[1]"]);
  await connection.command(["PING"]);
  await connection.close();
  wrapped.send("news", "late");
  await until(() => wrapped.dropped === 2);
  deepEqual(drops, ["queue_full", "closed"]);
});

Deno.test("Publisher.wrap's flush waits for every reply, unless its signal aborts", async () => {
  const replies = [];
  const sender = { command: () => new Promise((resolve) => replies.push(resolve)) };
  const wrapped = Publisher.wrap(sender);
  await wrapped.flush();
  wrapped.send("news", "a");
  wrapped.send("news", "b");
  const flushed = wrapped.flush().then(() => wrapped.pending);
  const impatience = new AbortController();
  const aborted = wrapped.flush({ signal: impatience.signal });
  impatience.abort(new Error("enough"));
  await rejects(aborted, /enough/);
  replies[0](1);
  await until(() => wrapped.pending === 1);
  replies[1](1);
  equal(await flushed, 0);
});

Deno.test("Publisher's flush resolves once Redis has every message, and leaves it open", async () => {
  await using redis = await startRedis();
  await using publisher = new Publisher(redis.url);
  for (let i = 0; i < 1000; i++) publisher.send("news", "x");
  equal(publisher.pending, 1000);
  await publisher.flush();
  deepEqual([publisher.pending, publisher.dropped], [0, 0]);
  equal(await publisher.publish("news", "more"), 0);
});

Deno.test("Each client names an unknown option, and lists the ones that it has", async () => {
  const url = "redis://127.0.0.1:1";
  const naming = (name, known) => ({ name: "TypeError", message: RegExp(`"${name}".*${known}`) });
  throws(() => new Publisher(url, { password: "x" }), naming("password", "credentials"));
  throws(() => new Subscriber(url, { onDrop() {} }), naming("onDrop", "onError"));
  throws(() => new Subscriber(url, { tls: { caCerts: [] } }), naming("caCerts", "ca,"));
  throws(() => Publisher.wrap({ command() {} }, { maxQueue: 1 }), naming("maxQueue", "onDrop"));
  await rejects(Connection.connect(url, { onError() {} }), naming("onError", "onPush"));
});

Deno.test("Publisher.wrap survives a sender that throws", () => {
  const errors = [];
  const sender = {
    command() {
      throw new Error("broken");
    },
  };
  const wrapped = Publisher.wrap(sender, { maxQueueLength: 1, onError: (e) => errors.push(e) });
  deepEqual([wrapped.send("news", "x"), wrapped.send("news", "x")], [false, false]);
  match(errors[1].message, /broken/);
  throws(() => Publisher.wrap({}), TypeError);
});
