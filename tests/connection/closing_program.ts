// Closes every client in every state, and then simply ends: a leak would keep the process alive,
// and an unhandled rejection would fail it. The argument is "close" or "abort".
import { setTimeout as delay } from "node:timers/promises";
import { Connection, Subscriber } from "../../connection/mod.ts";
import { Publisher } from "../../publish/mod.ts";

const [how, ...urls] = Deno.args;

async function closeAfter(url: string, wait: number | undefined) {
  const abort = new AbortController();
  const options = { signal: abort.signal, dialTimeout: 0, readTimeout: 0 };
  const subscriber = new Subscriber(url, options);
  const publisher = new Publisher(url, { ...options, closeTimeout: 20 });
  const connecting = Connection.connect(url, options).catch(() => {});
  subscriber.subscribe("news");
  subscriber.ssubscribe("shard");
  publisher.send("elsewhere", "x");
  publisher.send("elsewhere", "x", { sharded: true });
  const reading = Array.fromAsync(subscriber);

  if (wait !== undefined) await delay(wait);
  subscriber.unsubscribe("news");
  if (how === "close") {
    await Promise.all([subscriber, subscriber, publisher, publisher].map((c) => c.close()));
  }
  abort.abort();
  await Promise.all([reading, connecting]);
}

await Promise.all(
  urls.flatMap((url) => [undefined, 0, 1, 3, 10, 400].map((ms) => closeAfter(url, ms))),
);
console.log("done");
