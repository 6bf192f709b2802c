// Fire and forget: for metrics and logs, where the caller must neither wait nor fail.
//
//   redis-cli subscribe news readings
//   deno run -NE examples/04_publish.ts
import { Publisher } from "@respire/respire/publish";

const url = Deno.env.get("REDIS_URL") ?? "redis://127.0.0.1:6379";

const publisher = new Publisher(url, {
  onDrop: (error, { channel }) => console.error(`Dropped one on ${channel}: ${error.message}`),
});

// These wait in a bounded queue until the connection is up, and go out in order.
publisher.send("news", "Hello, world");
for (const celsius of [19.5, 20, 20.5]) publisher.sendJson("readings", { celsius });

// Closing waits up to five seconds for the queue.
await publisher.close();
console.log(`Done, with ${publisher.dropped} dropped`);
