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

async function stop() {
  // In case the work takes too long: `close()` drops the unread messages, where `drain()` keeps them.
  setTimeout(() => subscriber.close(), 10_000).unref();
  await subscriber.drain();
  console.log("Stopping");
}

await subscriber.subscribe("orders");
Deno.addSignalListener("SIGINT", stop);
Deno.addSignalListener("SIGTERM", stop);
console.log("Listening");

// After `drain()`, the loop ends with the last order that Redis had sent.
for await (const message of subscriber) {
  await delay(100); // Stands for the work.
  publisher.send("receipts", message.payload);
  console.log(`Finished ${message.text()}`);
}
