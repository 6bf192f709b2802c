// Follows the connection's life. Stop Redis and start it again while this runs.
//
//   deno run -NE examples/03_reconnect_events.ts
//   redis-cli publish news 'Still here'
import { Subscriber } from "@respire/respire/connection";

const url = Deno.env.get("REDIS_URL") ?? "redis://127.0.0.1:6379";

let lostAt: Date | undefined;

await using subscriber = new Subscriber(url, {
  maxReconnectDelay: 2000,
  // By now Redis has every subscription again, so this is the place to reload what you cache.
  onConnect() {
    if (lostAt) console.log(`Back. Messages since ${lostAt.toISOString()} may have been missed`);
    else console.log("Connected");
  },
  onDisconnect(error) {
    lostAt = new Date();
    console.log(`Disconnected: ${error.message}`);
  },
  onError(error) {
    console.log(`Will try again: ${error.message}`);
  },
});

// Once is enough: the subscriber remembers its channels, and the loop goes on after a reconnect.
await subscriber.subscribe("news");
for await (const message of subscriber) console.log(`${message.channel}: ${message.text()}`);
