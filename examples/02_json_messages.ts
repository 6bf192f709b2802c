// Adds up orders that arrive as JSON, and outlives a message that is not one.
//
//   deno run -NE examples/02_json_messages.ts
//   redis-cli publish orders '{"item":"tea","quantity":2}'
import { type Message, Subscriber } from "@respire/respire/connection";

const url = Deno.env.get("REDIS_URL") ?? "redis://127.0.0.1:6379";

interface Order {
  item: string;
  quantity: number;
}

// Anyone can publish anything, and the type argument of `json` checks nothing.
function toOrder(message: Message): Order {
  const { item, quantity } = message.json<Partial<Order> | null>() ?? {};
  if (typeof item === "string" && typeof quantity === "number") return { item, quantity };
  throw new TypeError("An order has an item and a quantity");
}

await using subscriber = new Subscriber(url, { onError: (error) => console.error(error.message) });
await subscriber.subscribe("orders");
console.log("Listening");

const totals = new Map<string, number>();
for await (const message of subscriber) {
  try {
    const { item, quantity } = toOrder(message);
    totals.set(item, (totals.get(item) ?? 0) + quantity);
    console.log(`${item}: ${totals.get(item)} so far`);
  } catch (error) {
    console.error(`Skipped a message: ${error}`);
  }
}
