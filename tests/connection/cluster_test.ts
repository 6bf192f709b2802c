import { deepEqual, equal, ok, rejects } from "node:assert/strict";
import { slotOf } from "../../connection/_internal.ts";
import { Connection, Subscriber } from "../../connection/mod.ts";
import { Publisher } from "../../publish/mod.ts";
import { startCluster } from "../support/cluster.ts";
import { cli } from "../support/redis_cli.ts";
import { startRedis } from "../support/redis_server.ts";
import { until } from "../support/until.ts";
import { frame, HAS_SHARDS, recorder, startScriptedServer, take, takeTexts } from "./support.ts";

const SHARDED = { sharded: true };
const urlOf = (cluster) => `${cluster.nodes[0].url}?cluster=true`;

Deno.test("Cluster gives a Connection the key's master, and shows it MOVED and ASK", async () => {
  await using cluster = await startCluster();
  for (const key of ["a", "b", "{a}x", "é", "{}b", "x{"]) {
    equal(slotOf(key), await cli(cluster.nodes[0], "CLUSTER", "KEYSLOT", key));
    await using connection = await Connection.connect(urlOf(cluster), { key });
    equal(await connection.command(["GET", key]), null);
  }
  await using connection = await Connection.connect(urlOf(cluster), { key: "a" });
  const move = await cluster.beginMove("a");
  await rejects(connection.command(["GET", "a"]), { name: "RespError", code: "ASK" });
  await move.finish();
  await rejects(connection.command(["GET", "a"]), { name: "RespError", code: "MOVED" });
});

Deno.test("Cluster URL on a plain server is a clear error", async () => {
  await using redis = await startRedis();
  await rejects(Connection.connect(`${redis.url}?cluster=true`), {
    code: "handshake_failed",
    message: /no Cluster node/,
  });
});

Deno.test("Cluster carries plain channels on another node when the only seed dies", async () => {
  await using cluster = await startCluster();
  const [heard, told] = [recorder(), recorder()];
  await using subscriber = new Subscriber(urlOf(cluster), heard.options);
  await using publisher = new Publisher(urlOf(cluster), told.options);
  await Promise.all([subscriber.subscribe("news"), told.connected()]);
  await cli(cluster.nodes[1], "PUBLISH", "news", "across");
  deepEqual(await takeTexts(subscriber), ["across"]);
  await cluster.nodes[0].stop();
  await Promise.all([heard.connected(2), told.connected(2)]);
  equal(await publisher.publish("news", "after"), 1);
  deepEqual(await takeTexts(subscriber), ["after"]);
});

for (const protocol of [2, 3]) {
  Deno.test(`Cluster's sharded channels follow their slot in RESP${protocol}`, async () => {
    await using cluster = await startCluster();
    const seen = recorder();
    await using subscriber = new Subscriber(urlOf(cluster), { ...seen.options, protocol });
    await using publisher = new Publisher(urlOf(cluster), { protocol });
    const channels = ["a", "{a}2", "b", "c", "d"];
    if (!HAS_SHARDS) {
      await rejects(subscriber.ssubscribe(...channels), /unknown command/);
      return await rejects(publisher.publish("a", "x", SHARDED), /unknown command/);
    }
    await subscriber.ssubscribe(...channels);
    for (const channel of channels) equal(await publisher.publish(channel, "x", SHARDED), 1);
    deepEqual((await take(subscriber, 5)).map((m) => m.channel).sort(), channels.toSorted());
    for (const node of cluster.nodes) {
      ok(!(await cli(node, "INFO", "errorstats")).includes("MOVED"));
    }

    const move = await cluster.beginMove("a");
    await move.finish();
    equal((await seen.disconnect()).code, "slot_moved");
    await seen.connected(2);
    deepEqual((await cli(move.to, "PUBSUB", "SHARDCHANNELS", "*a*")).sort(), ["a", "{a}2"]);

    // The publisher's map is stale, so these are redirected, while more keep coming.
    const numbers = Array.from({ length: 3000 }, (_, i) => String(i));
    const messages = numbers.map((payload) => ({ channel: "a", payload, sharded: true }));
    deepEqual(await Array.fromAsync(publisher.publishAll(messages)), numbers.map(() => 1));
    deepEqual(await takeTexts(subscriber, numbers.length), numbers);
    deepEqual([seen.connects, seen.disconnects.length], [2, 1]);
  });
}

Deno.test("Cluster's sharded channels move to a replica that takes over", async () => {
  await using cluster = await startCluster();
  const seen = recorder();
  await using subscriber = new Subscriber(urlOf(cluster), seen.options);
  await using publisher = new Publisher(urlOf(cluster), { maxReconnectDelay: 50 });
  if (!HAS_SHARDS) return await rejects(subscriber.ssubscribe("a"), /unknown command/);
  const master = await cluster.ownerOf("a");
  const replica = await cluster.addReplica(master);
  await subscriber.ssubscribe("a");
  equal(await publisher.publish("a", "before", SHARDED), 1);
  await master.stop();
  await seen.disconnect();
  await seen.error("dial_failed");
  await cli(replica, "CLUSTER", "FAILOVER", "TAKEOVER");
  await seen.connected(2);
  equal(await publisher.publish("a", "after", SHARDED), 1);
  deepEqual(await takeTexts(subscriber, 2), ["before", "after"]);
});

/** Two scripted nodes. The first claims every slot, and answers by `answer`. */
async function startPair(answer) {
  const second = await startScriptedServer();
  const first = await startScriptedServer((command, socket) => {
    if (command[0] === "CLUSTER") return "-NOPERM this user cannot run 'cluster'\r\n";
    return answer(command, (kind) => `-${kind} ${slotOf(command[1])} :${second.port}\r\n`, socket);
  });
  return {
    first,
    second,
    url: `${first.url}?cluster=true`,
    async [Symbol.asyncDispose]() {
      await Promise.all([first, second].map((node) => node[Symbol.asyncDispose]()));
    },
  };
}

const RACES = {
  "an unasked sunsubscribe, then MOVED": (drop, moved) => drop + moved,
  "an unasked sunsubscribe, then the real one": (drop) => drop + drop,
  "MOVED alone": (_, moved) => moved,
};
for (const [race, reply] of Object.entries(RACES)) {
  Deno.test(`Cluster's replies stay paired when SUNSUBSCRIBE meets ${race}`, async () => {
    await using pair = await startPair(([name, channel], redirect) => {
      if (name === "SUNSUBSCRIBE") {
        return reply(frame(["sunsubscribe", channel, 0]), redirect("MOVED"));
      }
      if (name === "SSUBSCRIBE" && channel === "secret") return "-NOPERM no\r\n";
    });
    const seen = recorder();
    await using subscriber = new Subscriber(pair.url, seen.options);
    await subscriber.ssubscribe("a");
    const calls = await Promise.allSettled([
      subscriber.sunsubscribe("a"),
      subscriber.ssubscribe("b"),
      subscriber.ssubscribe("secret"),
      subscriber.ssubscribe("c"),
    ]);
    deepEqual(calls.map(({ reason }) => reason?.code), [undefined, undefined, "NOPERM", undefined]);
    deepEqual([seen.disconnects, pair.second.commands], [[], []]);
  });
}

Deno.test("Cluster's unasked sunsubscribe does not answer another channel's", async () => {
  let moved = false;
  await using pair = await startPair(([name, channel], redirect) => {
    if (name === "SSUBSCRIBE" && moved) return redirect("MOVED");
    if (name !== "SUNSUBSCRIBE") return;
    moved = true;
    return frame(["sunsubscribe", "a", 1]) + frame(["sunsubscribe", channel, 0]);
  });
  const seen = recorder();
  await using subscriber = new Subscriber(pair.url, seen.options);
  await subscriber.ssubscribe("a", "b");
  await subscriber.sunsubscribe("b");
  await seen.connected(2);
  deepEqual(pair.second.commands, [["PING"], ["SSUBSCRIBE", "a"]]);
});

Deno.test("Cluster's ASK sends one message elsewhere, and keeps the order", async () => {
  await using pair = await startPair(([name, , payload], redirect) => {
    if (name === "SPUBLISH" && payload !== "3") return redirect("ASK");
  });
  await using publisher = new Publisher(pair.url);
  await Promise.all(["1", "2"].map((payload) => publisher.publish("a", payload, SHARDED)));
  await publisher.publish("a", "3", SHARDED);
  deepEqual(pair.second.commands.map((command) => command.join(" ")), [
    "PING",
    "ASKING",
    "SPUBLISH a 1",
    "ASKING",
    "SPUBLISH a 2",
  ]);
});

Deno.test("Cluster's TRYAGAIN is retried, and endless redirects are an error", async () => {
  let refusals = 2;
  await using pair = await startPair(([name, channel], _, { localPort }) => {
    if (name !== "SPUBLISH") return;
    if (channel === "loop") return `-MOVED ${slotOf(channel)} 127.0.0.1:${localPort}\r\n`;
    return refusals-- > 0 ? "-TRYAGAIN later\r\n" : ":5\r\n";
  });
  await using publisher = new Publisher(pair.url, { maxReconnectDelay: 2 });
  equal(await publisher.publish("a", "x", SHARDED), 5);
  await rejects(publisher.publish("loop", "x", SHARDED), { name: "RespError", code: "MOVED" });
  await until(() => publisher.pending === 0);
});
