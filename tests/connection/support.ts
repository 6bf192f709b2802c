// What the tests of the Subscriber, the Connection and the Publisher share.
import { once } from "node:events";
import { createServer } from "node:net";
import { RespDecoder } from "../../resp/mod.ts";
import { cli } from "../support/redis_cli.ts";
import { redisMajorVersion } from "../support/redis_server.ts";
import { until } from "../support/until.ts";

const major = await redisMajorVersion();
/** ACLs, RESP3 and TLS came with Redis 6, and sharded Pub/Sub with Redis 7. */
export const HAS_ACL = major >= 6;
export const HAS_SHARDS = major >= 7;

export const bytes = (text) => new TextEncoder().encode(text);
export const text = (data) => new TextDecoder().decode(data);

/** Options that record what a client reports. Spread `options` into the client's. */
export function recorder() {
  const seen = {
    connects: 0,
    disconnects: [],
    errors: [],
    options: {
      maxReconnectDelay: 50,
      onConnect: () => seen.connects++,
      onDisconnect: (error) => seen.disconnects.push(error),
      onError: (error) => seen.errors.push(error),
    },
    connected: (count = 1) => until(() => seen.connects >= count, `connection ${count}`),
    disconnect: (count = 1) => until(() => seen.disconnects[count - 1], `disconnect ${count}`),
    error: (code) => until(() => seen.errors.find((error) => error.code === code), `error ${code}`),
  };
  return seen;
}

/** Reads this many messages, and leaves the rest. */
export async function take(subscriber, count = 1) {
  const messages = [];
  for await (const message of subscriber) if (messages.push(message) === count) break;
  return messages;
}

export async function takeTexts(subscriber, count = 1) {
  return (await take(subscriber, count)).map((message) => message.text());
}

/** How often the server has run a command. */
export async function callsOf(server, command) {
  const stats = await cli(server, "INFO", "commandstats");
  return Number(new RegExp(`cmdstat_${command}:calls=(\\d+)`).exec(stats)?.[1] ?? 0);
}

/**
 * A server that says what Redis never would. `answer` gets each command as text, and the socket.
 * It gives the bytes to reply with, or undefined for the usual reply of an empty master.
 */
export async function startScriptedServer(answer = () => undefined) {
  const sockets = new Set();
  const commands = [];
  const listener = createServer({ noDelay: true }, (socket) => {
    sockets.add(socket);
    socket.on("error", () => {}).on("close", () => sockets.delete(socket));
    const decoder = new RespDecoder();
    socket.on("data", (chunk) => {
      decoder.provide(chunk);
      for (let command; (command = decoder.parse()?.map(text));) {
        commands.push(command);
        const reply = answer(command, socket) ?? usualReply(command);
        if (reply && socket.writable) socket.write(reply);
      }
    });
  });
  await once(listener.listen(0, "127.0.0.1"), "listening");
  const { port } = listener.address();
  return {
    port,
    url: `redis://127.0.0.1:${port}`,
    commands,
    sockets,
    async [Symbol.asyncDispose]() {
      const closed = [listener, ...sockets].map((part) => new Promise((r) => part.on("close", r)));
      listener.close();
      for (const socket of sockets) socket.destroy();
      await Promise.all(closed);
    },
  };
}

/** A RESP2 array of bulk strings and integers, or a push when `type` is ">". */
export function frame(items, type = "*") {
  const encode = (item) =>
    typeof item === "number" ? `:${item}\r\n` : `$${bytes(item).length}\r\n${item}\r\n`;
  return `${type}${items.length}\r\n${items.map(encode).join("")}`;
}

function usualReply([name, channel]) {
  if (/SUBSCRIBE$/.test(name)) return frame([name.toLowerCase(), channel, 1]);
  if (name === "ROLE") return frame(["master", 0]);
  if (name === "PING") return "+PONG\r\n";
  return /PUBLISH$/.test(name) ? ":0\r\n" : "+OK\r\n";
}

/** Takes the jitter out of every backoff, so that each is its longest, and lists them in `delays`. */
export function longestBackoffs(factor = 1) {
  const [random, setTimer] = [Math.random, globalThis.setTimeout];
  const delays = [];
  let drawn = false;
  Math.random = () => (drawn = true, factor);
  globalThis.setTimeout = (callback, delay, ...rest) => {
    if (drawn) delays.push(delay);
    drawn = false;
    return setTimer(callback, delay, ...rest);
  };
  return {
    delays,
    [Symbol.dispose]: () => void ([Math.random, globalThis.setTimeout] = [random, setTimer]),
  };
}
