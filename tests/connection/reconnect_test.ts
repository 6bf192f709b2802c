import { deepEqual, equal, match, ok, rejects } from "node:assert/strict";
import { Subscriber } from "../../connection/mod.ts";
import { Publisher } from "../../publish/mod.ts";
import { cli } from "../support/redis_cli.ts";
import { startRedis } from "../support/redis_server.ts";
import { until } from "../support/until.ts";
import {
  frame,
  HAS_ACL,
  longestBackoffs,
  recorder,
  startScriptedServer,
  takeTexts,
} from "./support.ts";

/** A server whose channel "b" can be forbidden, which also cuts the client. Redis 5 is scripted. */
async function startRevoking() {
  if (HAS_ACL) {
    const redis = await startRedis({ config: ["user ada on >pw resetchannels &a &b +@all"] });
    return {
      url: `redis://ada:pw@127.0.0.1:${redis.port}`,
      forbid: () => cli(redis, "ACL", "SETUSER", "ada", "resetchannels", "&a"),
      allow: () => cli(redis, "ACL", "SETUSER", "ada", "&b"),
      publish: (channel) => cli(redis, "PUBLISH", channel, channel),
      [Symbol.asyncDispose]: redis[Symbol.asyncDispose],
    };
  }
  let forbidden = false;
  const server = await startScriptedServer(([name, channel]) => {
    if (forbidden && name === "SUBSCRIBE" && channel === "b") return "-NOPERM no\r\n";
  });
  return {
    ...server,
    forbid: () => (forbidden = true, server.sockets.forEach((socket) => socket.destroy())),
    allow: () => forbidden = false,
    publish: (channel) => [...server.sockets].at(-1).write(frame(["message", channel, channel])),
  };
}

Deno.test("Subscriber retries a revoked channel, and calls onConnect when it is whole", async () => {
  await using server = await startRevoking();
  const events = [];
  await using subscriber = new Subscriber(server.url, {
    maxReconnectDelay: 20,
    onConnect: () => events.push("connect"),
    onDisconnect: () => events.push("disconnect"),
    onError: (error) => events.push(`${error.code} ${/\(.*\)$/.exec(error.message)}`),
  });
  await subscriber.subscribe("a", "b");
  await server.forbid();
  await until(() => events.length >= 5, "three refusals", 3000);
  equal(subscriber.connected, false);
  await rejects(subscriber.subscribe("b"), { code: "NOPERM" });
  await server.publish("a");
  deepEqual(await takeTexts(subscriber), ["a"]);

  await server.allow();
  await until(() => subscriber.connected);
  const refusals = Array(events.length - 3).fill('NOPERM (subscribing to "b")');
  deepEqual(events, ["connect", "disconnect", ...refusals, "connect"]);
  await server.publish("b");
  deepEqual(await takeTexts(subscriber), ["b"]);
});

Deno.test("Subscriber is whole again once a revoked channel is unsubscribed", async () => {
  await using server = await startRevoking();
  const seen = recorder();
  await using subscriber = new Subscriber(server.url, seen.options);
  await subscriber.subscribe("a", "b");
  await server.forbid();
  await seen.error("NOPERM");
  equal(seen.connects, 1);
  await subscriber.unsubscribe("b");
  await seen.connected(2);
});

for (const Client of [Subscriber, Publisher]) {
  const { name } = Client;
  Deno.test(`${name}'s backoff grows while links die young, and restarts after an old one`, async () => {
    await using server = await startScriptedServer();
    using backoffs = longestBackoffs();
    const cut = () => server.sockets.forEach((socket) => socket.destroy());
    let connects = 0;
    await using _client = new Client(server.url, { onConnect: () => ++connects <= 5 && cut() });
    await until(() => connects === 6);
    deepEqual(backoffs.delays, [50, 100, 200, 400]);

    const born = performance.now();
    await until(() => performance.now() > born + 1100);
    cut();
    await until(() => connects === 7);
    deepEqual(backoffs.delays, [50, 100, 200, 400]);
  });

  Deno.test(`${name}'s dial timeout covers its ROLE check`, async () => {
    await using server = await startScriptedServer(([name]) => name === "ROLE" ? "" : undefined);
    const seen = recorder();
    await using _client = new Client(server.url, {
      ...seen.options,
      dialTimeout: 200,
      readTimeout: 0,
    });
    match((await seen.error("timeout")).message, /not ready within 200 ms$/);
  });
}

const EARLY_LOSSES = {
  connection_lost: (socket) => socket.destroy(),
  slot_moved: (socket) => socket.write(frame(["sunsubscribe", "a", 0])),
};
for (const [code, lose] of Object.entries(EARLY_LOSSES)) {
  Deno.test(`Subscriber tells onDisconnect of ${code} before its first onConnect`, async () => {
    let stalled = false;
    await using server = await startScriptedServer(([, name]) => {
      stalled ||= name === "slow";
      return stalled ? "" : undefined;
    });
    const seen = recorder();
    await using subscriber = new Subscriber(server.url, seen.options);
    const [first] = [subscriber.ssubscribe("a"), subscriber.subscribe("slow")];
    await first;
    lose([...server.sockets][0]);
    equal((await until(() => seen.disconnects[0], "onDisconnect", 3000)).code, code);
    deepEqual([seen.connects, seen.errors], [0, []]);
  });
}

Deno.test("A process with no permission to dial is told so at once", async () => {
  const program = `
    import { Connection, Publisher, Subscriber } from "${import.meta.resolve("../../mod.ts")}";
    for (const url of Deno.args) {
      await using subscriber = new Subscriber(url);
      await using publisher = new Publisher(url);
      const calls = [subscriber.subscribe("a"), publisher.publish("a", ""), Connection.connect(url)];
      for (const { reason } of await Promise.allSettled(calls)) {
        console.log(reason.code, reason.message);
      }
    }`;
  const urls = [
    "redis://127.0.0.1:1",
    "redis://127.0.0.1:1?master_name=main&addr=127.0.0.1:2",
    "redis://127.0.0.1:1?cluster=true",
    "rediss://127.0.0.1:1",
    "rediss://localhost:1",
    "unix:///nowhere.sock",
  ];
  const file = await Deno.makeTempFile({ suffix: ".js" });
  await Deno.writeTextFile(file, program);
  const { stdout, code } = await new Deno.Command(Deno.execPath(), {
    args: ["run", "--no-config", "--no-prompt", file, ...urls],
    signal: AbortSignal.timeout(20_000),
  }).output().finally(() => Deno.remove(file));
  const lines = new TextDecoder().decode(stdout).trim().split("\n");
  deepEqual([code, lines.length], [0, urls.length * 3]);
  for (const line of lines) ok(/^permission_denied .* --allow-(net|read) flag$/.test(line), line);
});

Deno.test("Subscriber tells onError of a refused unsubscribe that nobody awaits", async () => {
  await using server = await startScriptedServer(([name]) =>
    name === "UNSUBSCRIBE" ? "-NOPERM not you\r\n" : undefined
  );
  const seen = recorder();
  await using subscriber = new Subscriber(server.url, seen.options);
  await subscriber.subscribe("news");
  subscriber.unsubscribe("news");
  match((await seen.error("NOPERM")).message, /unsubscribing from "news"/);
});
