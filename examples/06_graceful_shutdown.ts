// On Ctrl-C or SIGTERM: takes no new orders, finishes those received, and sends their receipts.
//
//   deno run -NE examples/06_graceful_shutdown.ts
//   redis-cli -r 20 publish orders tea
import { setTimeout as delay } from "node:timers/promises";
import { Publisher, Subscriber } from "@respire/respire";

const url = Deno.env.get("REDIS_URL") ?? "redis://127.0.0.1:6379";
const onError = (error: Error) => console.error(error.message);

// They close in reverse order, and the publisher first waits for what it has queued.
await using publisher = new Publisher(url, { onError });
await using subscriber = new Subscriber(url, { onError });

// `close()` drops unread messages. One sent here comes after them all, and so marks their end.
const end = `end:${crypto.randomUUID()}`;

async function stop() {
  // In case Redis is away, or the work takes too long.
  setTimeout(() => subscriber.close(), 10_000).unref();
  await subscriber.unsubscribe("orders");
  console.log("Stopping");
  publisher.send(end, "");
}

await subscriber.subscribe("orders", end);
Deno.addSignalListener("SIGINT", () => stop().catch(onError));
Deno.addSignalListener("SIGTERM", () => stop().catch(onError));
console.log("Listening");

for await (const message of subscriber) {
  if (message.channel === end) break;
  await delay(100); // Stands for the work.
  publisher.send("receipts", message.payload);
  console.log(`Finished ${message.text()}`);
}
