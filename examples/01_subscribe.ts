// Prints the messages of a channel and of a pattern.
//
//   deno run -NE examples/01_subscribe.ts
//   redis-cli publish news 'Hello, world'
import { Subscriber } from "@respire/respire/connection";

const url = Deno.env.get("REDIS_URL") ?? "redis://127.0.0.1:6379";

// It dials until Redis answers, and only `onError` tells why that takes long.
await using subscriber = new Subscriber(url, { onError: (error) => console.error(error.message) });
await subscriber.subscribe("news");
await subscriber.psubscribe("weather.*");
console.log("Listening");

for await (const message of subscriber) {
  console.log(`${message.channel}: ${message.text()}`);
}
