import { deepEqual, equal, match, rejects } from "node:assert/strict";
import { Connection, Subscriber } from "../../connection/mod.ts";
import { Publisher } from "../../publish/mod.ts";
import { startProxy } from "../support/fault_proxy.ts";
import { freePort } from "../support/ports.ts";
import { cli } from "../support/redis_cli.ts";
import { startRedis } from "../support/redis_server.ts";
import { startSentinel } from "../support/sentinel.ts";
import { until } from "../support/until.ts";
import {
  frame,
  longestBackoffs,
  recorder,
  startScriptedServer,
  takeTexts,
  text,
} from "./support.ts";

async function portOf(connection) {
  return Number(text((await connection.command(["CONFIG", "GET", "port"]))[1]));
}

/** A Sentinel that names whichever port `master` gives, and knows of `peers`. */
function startScriptedSentinel(master, peers = []) {
  return startScriptedServer(([name, subcommand]) => {
    if (name !== "SENTINEL") return;
    if (subcommand !== "sentinels") return frame(["127.0.0.1", String(master())]);
    const describe = ({ port }) => frame(["name", "x", "ip", "127.0.0.1", "port", String(port)]);
    return `*${peers.length}\r\n${peers.map(describe).join("")}`;
  });
}

Deno.test("Sentinel finds the master past a dead seed, with a password for each", async () => {
  await using set = await startSentinel({ password: "data", sentinelPassword: "guard" });
  const url = (guard, query) =>
    `redis://${guard}127.0.0.1:${freePort()}/2?addr=127.0.0.1:${set.sentinel.port}&${query}`;
  await using connection = await Connection.connect(
    url(":guard@", "master_name=main&password=data"),
  );
  equal(await portOf(connection), set.master.port);
  match(await cli(set.master, "CLIENT", "LIST"), /db=2/);

  await rejects(Connection.connect(url("", "master_name=main&password=data")), {
    code: "auth_failed",
    message: /it is a Sentinel/,
  });
  await rejects(Connection.connect(url(":guard@", "master_name=main")), {
    code: "auth_failed",
    message: /the option password/,
  });
  await rejects(Connection.connect(url(":guard@", "master_name=other")), /no master named "other"/);
  await rejects(
    Connection.connect(`redis://:data@127.0.0.1:${set.master.port}?master_name=main`),
    /it is no Sentinel/,
  );
});

Deno.test("Sentinel's failover moves the subscriber and the publisher", async () => {
  await using set = await startSentinel();
  const url = `${set.sentinel.url}?master_name=main`;
  const [heard, told] = [recorder(), recorder()];
  await using subscriber = new Subscriber(url, heard.options);
  await using publisher = new Publisher(url, told.options);
  await using connection = await Connection.connect(url);
  await Promise.all([subscriber.subscribe("news"), told.connected()]);

  await set.failover();
  for (
    const error of [await connection.closed, await heard.disconnect(), await told.disconnect()]
  ) {
    equal(error.code, "not_master");
  }
  await Promise.all([heard.connected(2), told.connected(2)]);
  equal(await publisher.publish("news", "moved"), 1);
  deepEqual(await takeTexts(subscriber), ["moved"]);
  deepEqual(await cli(set.replica, "PUBSUB", "CHANNELS", "news"), ["news"]);
});

Deno.test("Sentinel's announcement for another master changes nothing", async () => {
  await using redis = await startRedis();
  await using sentinel = await startScriptedSentinel(() => redis.port);
  await using connection = await Connection.connect(`${sentinel.url}?master_name=main`);
  const announce = (name, port) =>
    frame(["message", "+switch-master", `${name} 127.0.0.1 ${redis.port} 127.0.0.1 ${port}`]);
  [...sentinel.sockets][0].write(announce("other", 1) + announce("main", 2));
  match((await connection.closed).message, /master is now 127.0.0.1:2$/);
  await until(() => sentinel.sockets.size === 0);
});

Deno.test("Sentinel's outage ends nothing, and a switch during it is caught up", async () => {
  await using old = await startRedis();
  let master = old.port;
  await using sentinel = await startScriptedSentinel(() => master);
  await using proxy = await startProxy(sentinel.port);
  await using connection = await Connection.connect(`${proxy.url}?master_name=main`);
  await proxy.stop();
  equal(await connection.command(["PING"]), "PONG");
  master = freePort();
  await proxy.start();
  equal((await connection.closed).code, "not_master");
});

Deno.test("Sentinel's peers are learned, and a stale Sentinel is passed over", async () => {
  await using master = await startRedis();
  await using replica = await startRedis({ config: [`replicaof 127.0.0.1 ${master.port}`] });
  await using current = await startScriptedSentinel(() => master.port);
  await using stale = await startScriptedSentinel(() => replica.port, [current]);
  const seen = recorder();
  await using subscriber = new Subscriber(`${stale.url}?master_name=main`, seen.options);
  await subscriber.subscribe("news");
  deepEqual(seen.errors.map(({ code }) => code), ["not_master"]);
  deepEqual(await cli(master, "PUBSUB", "CHANNELS"), ["news"]);
});

Deno.test("Sentinel's master is used where it refuses ROLE, and left on READONLY", async () => {
  await using redis = await startRedis({ config: ['rename-command ROLE ""'] });
  await using sentinel = await startScriptedSentinel(() => redis.port);
  const writes = [["SET", "k", "v"], ["EVAL", "return redis.call('SET', KEYS[1], 'v')", 1, "k"]];
  for (const write of writes) {
    await cli(redis, "REPLICAOF", "NO", "ONE");
    await using connection = await Connection.connect(`${sentinel.url}?master_name=main`);
    await connection.command(write);
    await cli(redis, "REPLICAOF", "127.0.0.1", freePort());
    await rejects(connection.command(write), { name: "RespError", message: /READONLY/ });
    equal((await connection.closed).code, "not_master");
  }
});

Deno.test("Sentinel's master must answer every ROLE within the dial timeout", async () => {
  let roles = 0;
  await using master = await startScriptedServer(([name]) =>
    name === "ROLE" && ++roles % 2 === 0 ? "" : undefined
  );
  await using sentinel = await startScriptedSentinel(() => master.port);
  const seen = recorder();
  const options = { ...seen.options, dialTimeout: 500, readTimeout: 0 };
  await using _publisher = new Publisher(`${sentinel.url}?master_name=main`, options);
  match((await seen.error("timeout")).message, RegExp(`${master.port}: it was not ready`));
});

for (const state of ["a backoff", "a dial that hangs"]) {
  Deno.test(`Sentinel's announcement ends ${state}`, async () => {
    await using promoted = await startRedis();
    await using mute = await startScriptedServer(() => "");
    let master = state === "a backoff" ? freePort() : mute.port;
    await using sentinel = await startScriptedSentinel(() => master);
    // The first wait is then more than an hour.
    using backoffs = longestBackoffs(100_000);
    const url = `${sentinel.url}?master_name=main`;
    await using subscriber = new Subscriber(url, { dialTimeout: 0, readTimeout: 0 });
    const watches = () => sentinel.commands.filter(([name]) => name === "SUBSCRIBE").length;
    await until(() => mute.commands.length > 0 || (backoffs.delays.length > 0 && watches() === 3));

    const words = `main 127.0.0.1 ${master} 127.0.0.1 ${master = promoted.port}`;
    for (const socket of sentinel.sockets) {
      socket.write(frame(["message", "+switch-master", words]));
    }
    await until(() => subscriber.connected);
  });
}

Deno.test("Sentinels that name a dead master do not keep the others from being asked", async () => {
  await using redis = await startRedis();
  const dead = freePort();
  await using one = await startScriptedSentinel(() => dead);
  await using other = await startScriptedSentinel(() => dead);
  await using right = await startScriptedSentinel(() => redis.port);
  const url =
    `${one.url}?master_name=main&addr=127.0.0.1:${other.port}&addr=127.0.0.1:${right.port}`;
  const seen = recorder();
  await using _subscriber = new Subscriber(url, seen.options);
  await until(() => seen.connects > 0);
  equal(seen.errors.length, 2);
});

Deno.test("Sentinels that disagree on a dead master do not end every backoff", async () => {
  const dead = [freePort(), freePort()];
  await using one = await startScriptedSentinel(() => dead[0]);
  await using other = await startScriptedSentinel(() => dead[1]);
  using _backoffs = longestBackoffs(100_000);
  const seen = recorder();
  const url = `${one.url}?master_name=main&addr=127.0.0.1:${other.port}`;
  await using _subscriber = new Subscriber(url, seen.options);
  await until(() => one.commands.filter(([name]) => name === "SUBSCRIBE").length >= 2);
  // Once this is acted on, so is the answer ahead of it.
  const [socket] = one.sockets;
  socket.write("+unasked\r\n");
  await until(() => !one.sockets.has(socket));
  equal(seen.errors.length, 2);
});
