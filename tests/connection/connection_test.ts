import { deepEqual, equal, match, ok, rejects } from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import { Connection } from "../../connection/mod.ts";
import { RespMap } from "../../resp/mod.ts";
import { startProxy } from "../support/fault_proxy.ts";
import { freePort } from "../support/ports.ts";
import { cli } from "../support/redis_cli.ts";
import { startRedis } from "../support/redis_server.ts";
import { until } from "../support/until.ts";
import { bytes, frame, HAS_ACL, startScriptedServer, text } from "./support.ts";

Deno.test("Connection pairs pipelined replies, and an error reply fails one command", async () => {
  await using redis = await startRedis();
  await using connection = await Connection.connect(redis.url);
  const counts = Array.from({ length: 5000 }, () => connection.command(["INCR", "n"]));
  const refused = connection.command(["LPUSH", "n", "x"]);
  const last = connection.command(["GET", "n"]);
  await rejects(refused, { name: "RespError", code: "WRONGTYPE" });
  deepEqual(await Promise.all(counts), counts.map((_, i) => i + 1));
  equal(text(await last), "5000");
});

Deno.test("Connection sends one tick's commands in one write", async () => {
  await using redis = await startRedis();
  await using proxy = await startProxy(redis.port);
  await using connection = await Connection.connect(proxy.url);
  let writes = 0;
  proxy.onRequest = () => void writes++;
  await Promise.all(Array.from({ length: 100 }, () => connection.command(["PING"])));
  equal(writes, 1);
});

Deno.test("Connection carries 16 MiB of binary, and later reads leave it unchanged", async () => {
  await using redis = await startRedis();
  await using connection = await Connection.connect(redis.url);
  const value = new Uint8Array(16 << 20).map((_, i) => i % 251);
  await connection.command(["SET", "k", value]);
  const small = await connection.command(["ECHO", "first"]);
  const large = await connection.command(["GET", "k"]);
  await connection.command(["GET", "k"]);
  ok(large.length === value.length && large.every((byte, i) => byte === value[i]));
  deepEqual(small, bytes("first"));
});

Deno.test("Connection uses the database, the name and the protocol of the URL", async () => {
  await using redis = await startRedis();
  await using connection = await Connection.connect(`${redis.url}/3?client_name=web&protocol=3`);
  match(await cli(redis, "CLIENT", "LIST"), /name=web .* db=3 /);
  equal(connection.protocol, HAS_ACL ? 3 : 2);
  equal(await connection.command(["CONFIG", "GET", "port"]) instanceof RespMap, HAS_ACL);
  await rejects(Connection.connect(`${redis.url}/99`), {
    code: "handshake_failed",
    message: /database 99/,
  });
});

Deno.test("Connection reaches a Unix socket, and a bare host and port", async () => {
  await using redis = await startRedis({ config: ({ dir }) => [`unixsocket ${dir}/redis.sock`] });
  await using local = await Connection.connect(`unix://${redis.dir}/redis.sock?db=2`);
  await using bare = await Connection.connect(`127.0.0.1:${redis.port}/2`);
  await local.command(["SET", "k", "v"]);
  equal(text(await bare.command(["GET", "k"])), "v");
});

Deno.test("Connection takes an attribute, a push, then :7 as a message and a reply", async () => {
  const attribute = "|1\r\n+ttl\r\n:1\r\n";
  await using server = await startScriptedServer(([name]) => {
    if (name === "PUBLISH") return `${attribute}${frame(["message", "news", "hi"], ">")}:7\r\n`;
    if (name === "GET") return `${attribute}:8\r\n`;
  });
  const pushes = [];
  const onPush = (push) => pushes.push(push.items.map(text));
  await using connection = await Connection.connect(server.url, { protocol: 3, onPush });
  equal(await connection.command(["PUBLISH", "news", "hi"]), 7);
  equal(await connection.command(["GET", "k"]), 8);
  deepEqual(pushes, [["message", "news", "hi"]]);
});

Deno.test("Connection gives an aborted command's reply to nobody else", async () => {
  await using redis = await startRedis();
  await using connection = await Connection.connect(redis.url);
  const abort = new AbortController();
  const blocked = connection.command(["BLPOP", "list", 0], { signal: abort.signal });
  const next = connection.command(["ECHO", "mine"]);
  abort.abort(new Error("enough"));
  await rejects(blocked, /enough/);
  await rejects(connection.command(["INCR", "n"], { signal: abort.signal }), /enough/);
  await cli(redis, "LPUSH", "list", "theirs");
  equal(text(await next), "mine");
  equal(await connection.command(["GET", "n"]), null);
});

Deno.test("Connection refuses commands that it cannot encode or pair, and goes on", async () => {
  await using redis = await startRedis();
  await using connection = await Connection.connect(redis.url);
  for (
    const args of [[], "PING", ["SET", "k", undefined], ["subscribe", "a"], [bytes("MONITOR")], [
      "CLIENT",
      "REPLY",
      "OFF",
    ]]
  ) await rejects(connection.command(args), TypeError);
  equal(await connection.command(["PING"]), "PONG");
});

Deno.test("Connection says whether a lost command may have run", async () => {
  await using redis = await startRedis();
  await using proxy = await startProxy(redis.port);
  await using connection = await Connection.connect(proxy.url);
  proxy.links[0].cutAfter(2);
  const lost = { name: "ConnectionError", code: "connection_lost" };
  await rejects(connection.command(["INCR", "n"]), { ...lost, outcomeUnknown: true });
  await rejects(connection.command(["INCR", "n"]), { ...lost, outcomeUnknown: false });
  equal((await connection.closed).code, "connection_lost");
  deepEqual([await cli(redis, "GET", "n"), proxy.accepted], ["1", 1]);
});

Deno.test("Connection closes on request or on its signal, with no cause", async () => {
  await using redis = await startRedis();
  const connection = await Connection.connect(redis.url);
  const unsent = rejects(connection.command(["PING"]), { code: "closed", outcomeUnknown: false });
  await Promise.all([connection.close(), connection.close(), unsent]);
  equal(await connection.closed, undefined);

  const abort = new AbortController();
  const other = await Connection.connect(redis.url, { signal: abort.signal });
  abort.abort();
  equal(await other.closed, undefined);
});

Deno.test("Connection times out a reply that is awaited, and never an idle link", async () => {
  await using redis = await startRedis();
  await using proxy = await startProxy(redis.port);
  await using connection = await Connection.connect(proxy.url, { readTimeout: 400 });
  await delay(900);
  equal(await connection.command(["PING"]), "PONG");
  proxy.links[0].blackHole();
  // A steady flow of new commands must not keep the first one's wait from ending.
  const busy = setInterval(() => connection.command(["PING"]).catch(() => {}), 10);
  await rejects(connection.command(["PING"]), { code: "timeout", outcomeUnknown: true });
  clearInterval(busy);
});

Deno.test("Connection times out a write that makes no progress", async () => {
  await using redis = await startRedis();
  await using proxy = await startProxy(redis.port);
  await using connection = await Connection.connect(proxy.url, { writeTimeout: 300 });
  proxy.links[0].pause();
  const stuck = connection.command(["SET", "k", new Uint8Array(64 << 20)]);
  await delay(0);
  const behind = connection.command(["PING"]);
  await Promise.all([
    rejects(stuck, { code: "timeout", message: /write/, outcomeUnknown: true }),
    rejects(behind, { code: "timeout", outcomeUnknown: false }),
  ]);
});

Deno.test("Connection.connect fails clearly on a closed port and a silent server", async () => {
  const unsent = { name: "ConnectionError", outcomeUnknown: false };
  await rejects(Connection.connect(`127.0.0.1:${freePort()}`), { ...unsent, code: "dial_failed" });
  await using server = await startScriptedServer(() => "");
  await rejects(Connection.connect(server.url, { dialTimeout: 100 }), {
    ...unsent,
    code: "timeout",
  });
  await rejects(Connection.connect(server.url, { readTimeout: 100 }), {
    ...unsent,
    code: "timeout",
  });
  const abort = new AbortController();
  const before = server.commands.length;
  const connecting = Connection.connect(server.url, { signal: abort.signal });
  await until(() => server.commands.length > before);
  abort.abort(new Error("enough"));
  await rejects(connecting, /enough/);
  await until(() => server.sockets.size === 0);
});

Deno.test("Connection.connect says that a server is full", async () => {
  await using redis = await startRedis({ config: ["maxclients 1"] });
  await using _first = await until(() => Connection.connect(redis.url).catch(() => {}));
  // Redis closes without reading, so a reset can overtake its error.
  await until(() =>
    Connection.connect(redis.url).catch((error) => /max number of clients/.test(error.message))
  );
});

Deno.test("Connection ends on garbage, and on a reply to no command", async () => {
  await using server = await startScriptedServer(([name]) => {
    if (name === "GET") return "HTTP/1.1 400 Bad Request\r\n";
    if (name === "SET") return "+OK\r\n+OK\r\n";
  });
  await using garbled = await Connection.connect(server.url);
  await rejects(garbled.command(["GET", "k"]), { code: "protocol_error", outcomeUnknown: true });
  await using doubled = await Connection.connect(server.url);
  equal(await doubled.command(["SET", "k", "v"]), "OK");
  equal((await doubled.closed).code, "protocol_error");
});
