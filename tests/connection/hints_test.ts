// A URL of the wrong kind for its server. Those about TLS are in tls_test.ts.
import { deepEqual, match, rejects } from "node:assert/strict";
import { Connection, Subscriber } from "../../connection/mod.ts";
import { Publisher } from "../../publish/mod.ts";
import { startCluster } from "../support/cluster.ts";
import { freePort } from "../support/ports.ts";
import { startRedis } from "../support/redis_server.ts";
import { HAS_SHARDS, recorder, take } from "./support.ts";

const refusal = (message) => ({ code: "handshake_failed", message });

Deno.test("A URL that leads to a Sentinel and lacks master_name says so", async () => {
  const config = [`sentinel monitor main 127.0.0.1 ${freePort()} 1`];
  await using sentinel = await startRedis({ args: ["--sentinel"], config });
  const expected = refusal(/it is a Sentinel: .* add master_name=main /);
  const seen = recorder();
  await using subscriber = new Subscriber(sentinel.url, seen.options);
  await using publisher = new Publisher(sentinel.url);
  await rejects(subscriber.subscribe("news"), expected);
  await rejects(subscriber.psubscribe("news.*"), expected);
  deepEqual(seen.errors.map(({ code }) => code), ["handshake_failed", "handshake_failed"]);
  await rejects(publisher.publish("news", "x"), expected);
  await rejects(Connection.connect(`${sentinel.url}/1`), expected);
  await rejects(Connection.connect(`${sentinel.url}?cluster=true`), expected);

  // Its own events and commands are still within reach.
  await subscriber.subscribe("+set");
  await using connection = await Connection.connect(sentinel.url);
  await connection.command(["SENTINEL", "SET", "main", "quorum", "2"]);
  match((await take(subscriber))[0].text(), /quorum 2/);
});

Deno.test("A URL that leads to a Cluster node and lacks cluster=true says so", async () => {
  await using cluster = await startCluster();
  const owner = await cluster.ownerOf("a");
  const { url } = cluster.nodes.find((node) => node !== owner);
  const message = /it is a Cluster node.* add cluster=true/;
  await rejects(Connection.connect(`${url}/1`), refusal(message));
  await using subscriber = new Subscriber(url);
  await using publisher = new Publisher(url);
  const expected = HAS_SHARDS ? { code: "MOVED", message } : /unknown command/;
  await rejects(subscriber.ssubscribe("a"), expected);
  await rejects(publisher.publish("a", "x", { sharded: true }), expected);
});

Deno.test("A Sentinel or Cluster URL that leads to a plain server says so", async () => {
  await using redis = await startRedis();
  await using guarded = await startRedis({ config: ["requirepass secret"] });
  await rejects(
    Connection.connect(`${redis.url}?master_name=main`),
    refusal(/it is no Sentinel: .* take master_name out/),
  );
  await rejects(Connection.connect(`${guarded.url}?master_name=main&password=secret`), {
    code: "auth_failed",
    message: /if not, take master_name out/,
  });
  await rejects(
    Connection.connect(`${redis.url}?cluster=true`),
    refusal(/it is no Cluster node: take cluster and addr out/),
  );
});
