import { deepStrictEqual, match, ok, strictEqual } from "node:assert/strict";
import { Publisher, Subscriber } from "@respire/respire";
import { startProxy } from "../support/fault_proxy.ts";
import { cli } from "../support/redis_cli.ts";
import { startRedis } from "../support/redis_server.ts";
import { until } from "../support/until.ts";
import { example } from "./_example.ts";

const range = (length) => Array.from({ length }, (_, n) => n);

/** Collects every message that is published from now on. */
async function overhear(redis) {
  const subscriber = new Subscriber(redis.url);
  await subscriber.psubscribe("*");
  const messages = [];
  const reading = Array.fromAsync(subscriber, (message) => messages.push(message));
  const on = (name) => messages.filter(({ channel }) => channel === name);
  return {
    /** Waits for `count` messages on a channel. */
    take: (name, count) => until(() => on(name).length >= count && on(name), `${count} on ${name}`),
    [Symbol.asyncDispose]: () => subscriber.close().then(() => reading),
  };
}

const texts = (messages) => messages.map((message) => message.text());

Deno.test("The subscribe example prints its channel and its pattern", async () => {
  await using redis = await startRedis();
  await using program = example("01_subscribe.ts", redis);
  await program.prints(/^Listening$/);
  for (const channel of ["news", "sport", "weather.oslo"]) {
    await cli(redis, "PUBLISH", channel, "é");
  }
  await program.prints(/oslo/);
  deepStrictEqual(program.lines.slice(-3), ["Listening", "news: é", "weather.oslo: é"]);
});

Deno.test("The JSON example adds orders up, and skips what is not one", async () => {
  await using redis = await startRedis();
  await using program = example("02_json_messages.ts", redis);
  await program.prints(/^Listening$/);
  const tea = (quantity) => JSON.stringify({ item: "tea", quantity });
  for (const text of [tea(2), "{", "null", tea("9"), tea(3)]) {
    await cli(redis, "PUBLISH", "orders", text);
  }
  await program.prints(/^tea: 5 so far$/);
  await until(() => program.lines.filter((line) => line.startsWith("Skipped")).length === 3);
});

Deno.test("The reconnect example tells of a restart, and goes on", async () => {
  await using redis = await startRedis();
  await using program = example("03_reconnect_events.ts", redis);
  await program.prints(/^Connected$/);
  await redis.stop();
  await program.prints(/^Disconnected: /);
  await program.prints(/^Will try again: /);
  await redis.start();
  await program.prints(/^Back\. Messages since \d{4}-/);
  strictEqual(await cli(redis, "PUBLISH", "news", "Still here"), 1);
  await program.prints(/^news: Still here$/);
});

Deno.test("The publish example sends everything before it exits", async () => {
  await using redis = await startRedis();
  await using heard = await overhear(redis);
  await using program = example("04_publish.ts", redis);
  await program.prints(/^Done, with 0 dropped$/);
  strictEqual(await program.exited, 0);
  deepStrictEqual(texts(await heard.take("news", 1)), ["Hello, world"]);
  const readings = await heard.take("readings", 3);
  deepStrictEqual(readings.map((message) => message.json().celsius), [19.5, 20, 20.5]);
});

Deno.test("The confirmed publish example counts its receivers", async () => {
  await using redis = await startRedis();
  await using heard = await overhear(redis);
  await using program = example("05_confirmed_publish.ts", redis);
  strictEqual(await program.exited, 0);
  deepStrictEqual(program.lines.slice(-2), ["Receivers: 1", "Confirmed 1000 more"]);
  const orders = await heard.take("orders", 1001);
  deepStrictEqual(orders.map((message) => message.json().quantity), [2, ...range(1000)]);
});

Deno.test("The confirmed publish example tells its three failures apart", async () => {
  await using refusing = await startRedis({ config: ['rename-command PUBLISH ""'] });
  await using cutting = await startProxy(refusing.port);
  cutting.onRequest = (chunk, link) => chunk.includes("PUBLISH") ? (link.cut(), false) : true;
  await using absent = await startRedis();
  await absent.stop();
  const cases = [
    [refusing, /^Redis refused: /],
    [{ url: `redis://127.0.0.1:${cutting.port}` }, /^Perhaps published: /],
    [absent, /^Not published: /],
  ];
  await Promise.all(cases.map(async ([server, pattern]) => {
    await using program = example("05_confirmed_publish.ts", server);
    await program.prints(pattern);
    strictEqual(await program.exited, 1);
  }));
});

Deno.test("The shutdown example finishes its backlog, and takes nothing new", async () => {
  await using redis = await startRedis();
  await using heard = await overhear(redis);
  await using program = example("06_graceful_shutdown.ts", redis);
  await program.prints(/^Listening$/);
  const orders = range(8).map(String);
  for (const order of orders) await cli(redis, "PUBLISH", "orders", order);
  program.signal("SIGTERM");
  await program.prints(/^Stopping$/);
  await cli(redis, "PUBLISH", "orders", "too late");
  strictEqual(await program.exited, 0);
  deepStrictEqual(texts(await heard.take("receipts", 8)), orders);
  ok(!program.lines.includes("Finished too late"));
});

Deno.test("The replay example publishes what was recorded, byte for byte", async () => {
  await using redis = await startRedis();
  const args = [`${redis.dir}/traffic.resp`];
  const payloads = range(300).map((n) => Uint8Array.of(n, 13, 10, 255));
  {
    await using recorder = example("07_replay_from_disk/record.ts", redis, { args });
    await recorder.prints(/^Recording/);
    await using publisher = new Publisher(redis.url);
    for (const payload of payloads) publisher.send("raw", payload);
    publisher.send("news", "the end");
    await recorder.prints(/^news: 7 bytes$/);
    recorder.signal("SIGINT");
    strictEqual(await recorder.exited, 0);
  }
  await using heard = await overhear(redis);
  await using replayer = example("07_replay_from_disk/replay.ts", redis, { args });
  await replayer.prints(/^Replayed 301 messages$/);
  strictEqual(await replayer.exited, 0);
  deepStrictEqual((await heard.take("raw", 300)).map(({ payload }) => payload), payloads);

  await Deno.writeTextFile(args[0], "+OK\r\n");
  await using misled = example("07_replay_from_disk/replay.ts", redis, { args });
  strictEqual(await misled.exited, 1);
  match(misled.lines.join("\n"), /Value 1 of .* is not a recorded message/);
});

Deno.test("The pool example does each job once, four at a time", async () => {
  await using redis = await startRedis();
  await using publisher = new Publisher(redis.url);
  await using program = example("08_worker_pool.ts", redis);
  await program.prints(/^Listening$/);
  for (const n of range(24)) publisher.send("jobs", String(n));
  const finished = () => program.lines.flatMap((line) => / finished (\d+)/.exec(line)?.[1] ?? []);
  await until(() => finished().length === 24);
  deepStrictEqual(finished().map(Number).sort((a, b) => a - b), range(24));
  let busy = 0;
  const load = program.lines.map((line) =>
    busy += / started /.test(line) - / finished /.test(line)
  );
  strictEqual(Math.max(...load), 4);
});

Deno.test("The pool example leaves its backlog in Redis", async () => {
  await using redis = await startRedis({ config: ["client-output-buffer-limit pubsub 0 0 0"] });
  await using publisher = new Publisher(redis.url);
  await using program = example("08_worker_pool.ts", redis);
  await program.prints(/^Listening$/);
  // 48 MiB: more than the kernel's buffers hold, and eighty seconds of work.
  // Valkey 9 does not copy larger messages into the buffer that `omem` counts.
  const jobs = range(6144).map((n) => ({ channel: "jobs", payload: `${n}`.padEnd(8192) }));
  await Array.fromAsync(publisher.publishAll(jobs));
  const soFar = program.lines.length;
  await until(() => program.lines.length > soFar + 40);
  const [, waiting] = / omem=(\d+)/.exec(await cli(redis, "CLIENT", "LIST", "TYPE", "pubsub"));
  ok(waiting > 2 ** 20, `Redis holds ${waiting} bytes`);
});
