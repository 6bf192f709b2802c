// Usage: respire.ts subscribe|publish URL SETTINGS
import { Publisher, Subscriber } from "@respire/respire";
import { CHANNEL, servePublisher, serveSubscriber } from "./work.mjs";

const [role, url, settings] = Deno.args;
const { text } = JSON.parse(settings);

if (role === "publish") {
  const publisher = new Publisher(url);
  await servePublisher((payload: string) => publisher.publish(CHANNEL, payload));
} else {
  const subscriber = new Subscriber(url);
  await serveSubscriber(async (onPayload: (payload: string | Uint8Array) => void) => {
    await subscriber.subscribe(CHANNEL);
    (async () => {
      for await (const message of subscriber) onPayload(text ? message.text() : message.payload);
    })();
  });
}
