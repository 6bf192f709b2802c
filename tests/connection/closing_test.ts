import { deepEqual, rejects } from "node:assert/strict";
import { Subscriber } from "../../connection/mod.ts";
import { startCluster } from "../support/cluster.ts";
import { freePort } from "../support/ports.ts";
import { startRedis } from "../support/redis_server.ts";
import { until } from "../support/until.ts";
import { frame, recorder, startScriptedServer, text } from "./support.ts";

/** Each state: how the server answers, and how to tell that the subscriber has reached it. */
const STATES = {
  "the dial": [() => undefined, () => true],
  "the handshake": [() => "", (server) => server.commands.length > 0],
  "a subscribe": [
    ([name]) => name === "SUBSCRIBE" ? "" : undefined,
    (server) => server.commands.some(([name]) => name === "SUBSCRIBE"),
  ],
  "the backoff": [() => "-LOADING wait\r\n", (_, seen) => seen.errors.length > 3],
  "a pending read": [() => undefined, (_, seen) => seen.connects > 0],
};
for (const [state, [answer, reached]] of Object.entries(STATES)) {
  // The sanitizers fail this if a socket or a timer outlives `close()`.
  Deno.test(`Subscriber closes twice during ${state}`, async () => {
    await using server = await startScriptedServer(answer);
    const seen = recorder();
    const subscriber = new Subscriber(server.url, { ...seen.options, maxReconnectDelay: 60_000 });
    const subscribing = subscriber.subscribe("news");
    const reading = Array.fromAsync(subscriber);
    await until(() => reached(server, seen));
    await Promise.all([subscriber.close(), subscriber.close()]);
    deepEqual([await reading, seen.disconnects], [[], []]);
    if (seen.connects === 0) await rejects(subscribing, { code: "closed" });
    await until(() => server.sockets.size === 0);
  });
}

Deno.test("Subscriber closes from inside each of its callbacks", async () => {
  await using server = await startScriptedServer();
  for (const callback of ["onConnect", "onDisconnect", "onError"]) {
    const url = callback === "onError" ? `127.0.0.1:${freePort()}` : server.url;
    const subscriber = new Subscriber(url, {
      onConnect: () => server.sockets.forEach((socket) => socket.destroy()),
      [callback]: () => subscriber.close(),
    });
    deepEqual(await Array.fromAsync(subscriber), []);
    await subscriber.close();
  }
});

for (const how of ["close", "abort"]) {
  Deno.test(`A process exits by itself after ${how} in any state of any deployment`, async () => {
    await using redis = await startRedis();
    await using cluster = await startCluster({ masters: 1 });
    await using silent = await startScriptedServer(() => "");
    await using sentinel = await startScriptedServer(([name, subcommand]) => {
      if (name !== "SENTINEL") return;
      return frame(subcommand === "sentinels" ? [] : ["127.0.0.1", String(redis.port)]);
    });
    const mute = Deno.listen({ hostname: "127.0.0.1", port: 0 });
    const { code, stdout, stderr } = await new Deno.Command(Deno.execPath(), {
      args: [
        ..."run --no-config --allow-net=127.0.0.1".split(" "),
        import.meta.resolve("./closing_program.ts"),
        how,
        redis.url,
        silent.url,
        `127.0.0.1:${freePort()}`,
        `rediss://127.0.0.1:${mute.addr.port}`,
        `${sentinel.url}?master_name=main`,
        `${cluster.nodes[0].url}?cluster=true`,
      ],
    }).output();
    mute.close();
    deepEqual([code, text(stdout), text(stderr)], [0, "done\n", ""]);
  });
}
