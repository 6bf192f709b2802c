// Usage, on any runtime: peers.mjs NAME FOLDER subscribe|publish URL SETTINGS
// FOLDER holds the node_modules.
import { createRequire } from "node:module";
import { join } from "node:path";
import process from "node:process";
import { CHANNEL, servePublisher, serveSubscriber } from "./work.mjs";

const [name, folder, role, url, settings] = process.argv.slice(2);
const { text, protocol, autoPipelining } = JSON.parse(settings);
const require = createRequire(join(folder, "package.json"));

const PEERS = {
  ioredis() {
    const { Redis } = require("ioredis");
    const client = new Redis(url, { protocol, enableAutoPipelining: autoPipelining === true });
    return {
      publish: (payload) => client.publish(CHANNEL, payload),
      subscribe(onPayload) {
        client.on(text ? "message" : "messageBuffer", (_, payload) => onPayload(payload));
        return client.subscribe(CHANNEL);
      },
    };
  },
  async "node-redis"() {
    const client = await require("@redis/client").createClient({
      url,
      RESP: protocol,
      maintNotifications: "disabled",
      // By default each command has a deadline to keep.
      commandOptions: { timeout: undefined },
    }).connect();
    return {
      // It skips the work that `client.publish` does to build the same command.
      publish: (payload) => client.sendCommand(["PUBLISH", CHANNEL, payload]),
      subscribe: (onPayload) => client.subscribe(CHANNEL, onPayload, !text),
    };
  },
  async Bun() {
    const client = new globalThis.Bun.RedisClient(url);
    await client.connect();
    return {
      publish: (payload) => client.publish(CHANNEL, payload),
      subscribe: (onPayload) => client.subscribe(CHANNEL, onPayload),
    };
  },
};

const { publish, subscribe } = await PEERS[name]();
await (role === "publish" ? servePublisher(publish) : serveSubscriber(subscribe));
