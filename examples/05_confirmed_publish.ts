// Waits for Redis to confirm each message, and tells the ways of failing apart.
//
//   redis-cli subscribe orders
//   deno run -NE examples/05_confirmed_publish.ts
import { ConnectionError, Publisher, RespError } from "@respire/respire";

const url = Deno.env.get("REDIS_URL") ?? "redis://127.0.0.1:6379";

await using publisher = new Publisher(url, { queueTimeout: 3000 });

try {
  const receivers = await publisher.publishJson("orders", { item: "tea", quantity: 2 });
  console.log(`Receivers: ${receivers}`);

  // Many at once share their round trips, and are still confirmed in order.
  const messages = Array.from({ length: 1000 }, (_, quantity) => ({
    channel: "orders",
    payload: JSON.stringify({ item: "coffee", quantity }),
  }));
  const counts = await Array.fromAsync(publisher.publishAll(messages));
  console.log(`Confirmed ${counts.length} more`);
} catch (error) {
  if (error instanceof RespError) console.error(`Redis refused: ${error.message}`);
  else if (!(error instanceof ConnectionError)) throw error;
  else if (error.outcomeUnknown) console.error(`Perhaps published: ${error.message}`);
  else console.error(`Not published: ${error.message}`);
  Deno.exitCode = 1;
}
