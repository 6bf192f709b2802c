// What a stopped reader and 1,000 reconnects cost in memory. It exits with 1 if either is too much.
import { setTimeout as delay } from "node:timers/promises";
import { Connection, Subscriber } from "../connection/mod.ts";
import { Publisher } from "../publish/mod.ts";
import { startRedis } from "../tests/support/redis_server.ts";
import { until } from "../tests/support/until.ts";
import { readFlags } from "./support/flags.ts";
import { makeScratch } from "./support/scratch.ts";

const MIB = 1024 * 1024;
const STOPPED_FOR = 30_000;
const STOPPED_LIMIT = 64 * MIB;
const RECONNECTS = 1000;
/** Less than a kilobyte for each reconnect, where one leaked link would hold over 16. */
const LEAK_LIMIT = MIB;
/** Redis holds the whole flood for the stopped reader, so the flood is paced. */
const FLOOD = "for i = 1, 1000 do redis.call('PUBLISH', 'flood', ARGV[1]) end";
const FLOOD_PAUSE = 10;

const mib = (bytes: number) => `${(bytes / MIB).toFixed(2)} MiB`;

async function settledUsage(): Promise<Deno.MemoryUsage> {
  const { gc } = globalThis as { gc?: () => void };
  if (!gc) throw new Error("Cannot measure the heap: run with --v8-flags=--expose-gc");
  for (let i = 0; i < 3; i++) {
    gc();
    await delay(50);
  }
  return Deno.memoryUsage();
}

async function measureStoppedReader(): Promise<boolean> {
  // With its usual limit, Redis would end the flood within seconds by cutting the link.
  await using redis = await startRedis({ config: ["client-output-buffer-limit pubsub 0 0 0"] });
  await using connection = await Connection.connect(redis.url);
  let disconnects = 0;
  await using subscriber = new Subscriber(redis.url, { onDisconnect: () => disconnects++ });
  await subscriber.subscribe("flood");

  const { rss: before } = await settledUsage();
  let [peak, published, received] = [before, 0, 0];
  for (const end = performance.now() + STOPPED_FOR; performance.now() < end; published += 1000) {
    await connection.command(["EVAL", FLOOD, 0, "x".repeat(64)]);
    await delay(FLOOD_PAUSE);
    peak = Math.max(peak, Deno.memoryUsage().rss);
  }
  for await (const batch of subscriber.batches()) {
    if ((received += batch.length) >= published || disconnects > 0) break;
  }
  console.log(`A reader stopped for ${STOPPED_FOR / 1000} s, under ${published} messages of 64 B`);
  console.log(`  peak growth of the process: ${mib(peak - before)} (limit ${mib(STOPPED_LIMIT)})`);
  console.log(`  delivered afterwards: ${received}, with ${disconnects} disconnects`);
  return peak - before < STOPPED_LIMIT && received === published && disconnects === 0;
}

async function measureReconnects(): Promise<boolean> {
  await using redis = await startRedis();
  await using connection = await Connection.connect(redis.url);
  let connected = Promise.withResolvers<void>();
  const options = {
    signal: new AbortController().signal,
    maxReconnectDelay: 1,
    onConnect: () => subscriber.connected && publisher.connected && connected.resolve(),
  };
  await using subscriber: Subscriber = new Subscriber(redis.url, options);
  await using publisher: Publisher = new Publisher(redis.url, options);
  await Promise.all([subscriber.subscribe("a", "b"), subscriber.psubscribe("c:*")]);
  await until(() => publisher.connected);
  const messages = subscriber[Symbol.asyncIterator]();

  async function reconnect(times: number) {
    for (let i = 0; i < times; i++) {
      for (const type of ["pubsub", "normal"]) {
        connected = Promise.withResolvers();
        await connection.command(["CLIENT", "KILL", "TYPE", type]);
        await connected.promise;
      }
      await publisher.publish("a", "x");
      await messages.next();
    }
    const { heapUsed, external } = await settledUsage();
    return { heap: heapUsed + external, files: [...Deno.readDirSync("/dev/fd")].length };
  }

  // The first rounds fill the compiler's caches.
  const before = await reconnect(RECONNECTS);
  const after = await reconnect(RECONNECTS);
  console.log(`${RECONNECTS} reconnects of a subscriber and a publisher, after as many to warm up`);
  console.log(`  growth of the heap: ${mib(after.heap - before.heap)} (limit ${mib(LEAK_LIMIT)})`);
  console.log(`  growth in open files: ${after.files - before.files}`);
  return after.heap - before.heap < LEAK_LIMIT && after.files === before.files;
}

readFlags("deno task bench:memory", {});
makeScratch();
const results = [await measureStoppedReader(), await measureReconnects()];
if (results.includes(false)) Deno.exit(1);
