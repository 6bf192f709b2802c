import { deepEqual, equal, match, ok, rejects } from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import { Connection, Subscriber } from "../../connection/mod.ts";
import { cli } from "../support/redis_cli.ts";
import { startRedis } from "../support/redis_server.ts";
import { recorder, take, takeTexts } from "./support.ts";

const UNLIMITED = ["client-output-buffer-limit pubsub 0 0 0"];
/** Valkey sends a much larger payload by reference, outside its output-buffer limit. */
const SIZE = 8192;
const PER_MIB = (1 << 20) / SIZE;

/** Publishes numbered messages. */
async function flood(redis, mebibytes) {
  await using connection = await Connection.connect(redis.url);
  const payload = new Uint8Array(SIZE);
  for (let i = 0; i < mebibytes * PER_MIB; i++) {
    new DataView(payload.buffer).setUint32(0, i);
    await connection.command(["PUBLISH", "flood", payload]);
  }
}

async function expectFlood(subscriber, mebibytes) {
  const numbers = (await take(subscriber, mebibytes * PER_MIB))
    .map(({ payload }) => new DataView(payload.buffer, payload.byteOffset).getUint32(0));
  deepEqual(numbers, Array.from({ length: mebibytes * PER_MIB }, (_, i) => i));
}

Deno.test("Subscriber stops the socket for a slow reader, and that is no stall", async () => {
  await using redis = await startRedis({ config: UNLIMITED });
  const seen = recorder();
  const limits = { keepAliveInterval: 400, readTimeout: 1600 };
  await using subscriber = new Subscriber(redis.url, { ...seen.options, ...limits });
  await subscriber.subscribe("flood");
  await flood(redis, 48);
  await delay(2000);
  const held = Number(/omem=(\d+)/.exec(await cli(redis, "CLIENT", "LIST", "TYPE", "pubsub"))[1]);
  ok(held > 8 << 20, `Redis holds only ${held} bytes`);
  await expectFlood(subscriber, 48);
  deepEqual(seen.disconnects, []);
});

Deno.test("Subscriber reads ahead for an acknowledgement behind a backlog", async () => {
  await using redis = await startRedis({ config: UNLIMITED });
  await using subscriber = new Subscriber(redis.url);
  await subscriber.subscribe("flood");
  await flood(redis, 30);
  await subscriber.subscribe("more");
  await expectFlood(subscriber, 30);
});

Deno.test("Subscriber rejects a call behind more than 32 MiB, and loses nothing", async () => {
  await using redis = await startRedis({ config: UNLIMITED });
  await using subscriber = new Subscriber(redis.url);
  await subscriber.subscribe("flood", "old");
  await flood(redis, 34);
  await rejects(subscriber.subscribe("more"), { code: "queue_full", message: /32 MiB/ });
  await rejects(subscriber.unsubscribe("old"), { code: "queue_full" });
  await expectFlood(subscriber, 34);
  await subscriber.subscribe("more");
  await cli(redis, "PUBLISH", "more", "x");
  deepEqual(await takeTexts(subscriber), ["x"]);
});

Deno.test("Subscriber reports Redis's output-buffer limit as a disconnect, and heals", async () => {
  await using redis = await startRedis({ config: ["client-output-buffer-limit pubsub 1mb 0 0"] });
  const seen = recorder();
  await using subscriber = new Subscriber(redis.url, seen.options);
  await subscriber.subscribe("flood", "after");
  await flood(redis, 48);
  match(await Deno.readTextFile(`${redis.dir}/redis.log`), /output buffer limits/);
  const published = seen.connected(2).then(() => cli(redis, "PUBLISH", "after", "x"));
  for await (const { channel, payload } of subscriber) {
    if (channel === "after") break;
    equal(payload.length, SIZE);
  }
  await published;
  deepEqual(seen.disconnects.map((error) => error.code), ["connection_lost"]);
});
