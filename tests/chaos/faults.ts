// What the chaos run does to a fleet. Each fault resolves once it has been lifted.
import { setTimeout as delay } from "node:timers/promises";
import { cli } from "../support/redis_cli.ts";
import { isPubSub, isWrite } from "../transport/_support.ts";

async function forAWhile(random, begin, end) {
  await begin();
  await delay(50 + random(1500));
  await end();
}

/** These lose nothing that Redis has, so they may cause no gap. */
export const LINK_FAULTS = {
  cut: ({ proxy }) => proxy.links.forEach((link) => link.cut()),
  reset: ({ proxy }) => proxy.links.forEach((link) => link.reset()),
  "cut inside a frame": ({ proxy, random }) =>
    proxy.links.forEach((link) => link.cutAfter(random(5000))),
  "black hole": ({ proxy }) => proxy.links.forEach((link) => link.blackHole()),
  "deaf Pub/Sub": ({ proxy }) => proxy.links.find(isPubSub)?.blackHole(),
  garbage: ({ proxy }) => proxy.links.forEach((link) => link.inject("\r\n?\r\n")),
  "lost reply": ({ proxy }) => {
    proxy.onRequest = (chunk, link) => {
      if (!isWrite(chunk)) return;
      proxy.onRequest = undefined;
      proxy.onReply = (_, replying) => {
        if (replying !== link) return true;
        proxy.onReply = undefined;
        link.cut();
        return false;
      };
    };
  },
  pause({ proxy, random }) {
    const { links } = proxy;
    const pause = () => links.forEach((link) => link.pause());
    return forAWhile(random, pause, () => links.forEach((link) => link.resume()));
  },
  partition: ({ proxy, random }) => forAWhile(random, proxy.stop, proxy.start),
  async "CLIENT KILL"({ redis }) {
    for (const type of ["pubsub", "normal"]) await cli(redis, "CLIENT", "KILL", "TYPE", type);
  },
  "frozen hub": ({ hub, random }) =>
    forAWhile(random, () => hub.signal("SIGSTOP"), () => hub.signal("SIGCONT")),
  "killed hub": ({ hub }) => hub.restart(),
  "stopped hub": ({ hub }) => hub.stop().then(() => hub.start()),
  "dropped subscribers": ({ subscribers }) => subscribers.forEach((one) => one.drop()),
};

/** These lose or drop data, so each loss needs a gap. */
export const STORE_FAULTS = {
  async "restart from a snapshot"({ redis, random }) {
    await forAWhile(random, () => cli(redis, "SAVE"), redis.restart);
  },
  async "empty restart"({ redis }) {
    await redis.stop();
    await Deno.remove(`${redis.dir}/dump.rdb`).catch(() => {});
    await redis.start();
  },
  FLUSHALL: ({ redis }) => cli(redis, "FLUSHALL"),
  "trim past a node": ({ redis, proxy, random }) =>
    forAWhile(random, proxy.stop, async () => {
      await cli(redis, "XTRIM", "mercure", "MAXLEN", 5);
      await proxy.start();
    }),
};
