// Follows the connection's life. Stop Redis and start it again while this runs.
//
//   deno run -NE examples/03_reconnect_events.ts
//   redis-cli publish news 'Still here'
import { Subscriber } from "@respire/respire/connection";

const url = Deno.env.get("REDIS_URL") ?? "redis://127.0.0.1:6379";

// A link can be dead for 20 s before `onDisconnect`, so a gap starts at the last sign of life. If
// the loop below fell behind, it would start earlier still: when its last message was published.
let lastHeard = new Date();
let gapStart: Date | undefined;

await using subscriber = new Subscriber(url, {
  maxReconnectDelay: 2000,
  // By now Redis has every subscription again, so this is the place to reload what you cache.
  onConnect() {
    lastHeard = new Date();
    if (gapStart) {
      console.log(`Back. Messages since ${gapStart.toISOString()} may have been missed`);
    } else console.log("Connected");
  },
  onDisconnect(error) {
    gapStart = lastHeard;
    console.log(`Disconnected: ${error.message}`);
  },
  onError(error) {
    console.log(`Will try again: ${error.message}`);
  },
});

// Once is enough: the subscriber remembers its channels, and the loop goes on after a reconnect.
await subscriber.subscribe("news");
for await (const message of subscriber) {
  lastHeard = new Date();
  console.log(`${message.channel}: ${message.text()}`);
}
