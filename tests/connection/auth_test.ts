import { deepEqual, equal, match, ok, rejects } from "node:assert/strict";
import { inspect } from "node:util";
import { Connection, Subscriber } from "../../connection/mod.ts";
import { cli } from "../support/redis_cli.ts";
import { startRedis } from "../support/redis_server.ts";
import { HAS_ACL, recorder, startScriptedServer, take, takeTexts, text } from "./support.ts";

async function startGuarded(password, config = []) {
  const redis = await startRedis({ config: [`requirepass "${password}"`, ...config] });
  return Object.assign(redis, { password, as: (who) => `redis://${who}@127.0.0.1:${redis.port}` });
}

Deno.test("AUTH gets a percent-encoded password decoded once", async () => {
  await using redis = await startGuarded("p@ss:/?#[]&+ %41é");
  const encoded = encodeURIComponent(redis.password);
  const urls = [`:${encoded}`, encoded, `default:${encoded}`].map(redis.as);
  for (const url of [...urls, `${redis.url}?password=${encoded}&protocol=3`]) {
    await using connection = await Connection.connect(url);
    equal(await connection.command(["PING"]), "PONG");
  }
});

Deno.test("AUTH takes an ACL user, or says that the server has none", async () => {
  await using redis = await startGuarded("root", HAS_ACL ? ["user ada on >pw +@all"] : []);
  const connecting = Connection.connect(redis.as("ada:pw"));
  if (!HAS_ACL) return await rejects(connecting, { code: "auth_failed", message: /Redis 6/ });
  await using connection = await connecting;
  equal(text(await connection.command(["ACL", "WHOAMI"])), "ada");
});

Deno.test("A wrong or missing password is a clear error that does not show it", async () => {
  await using redis = await startGuarded("right");
  await using echoing = await startRedis({ config: ['rename-command AUTH ""'] });
  await rejects(Connection.connect(redis.url), {
    code: "auth_failed",
    message: /needs a password/,
  });
  const long = "hunter2".repeat(40);
  for (const url of [redis.as(":hunter2"), `redis://:${long}@127.0.0.1:${echoing.port}`]) {
    await rejects(Connection.connect(url), (error) => {
      equal(error.code, "auth_failed");
      ok(!inspect(error, { depth: 9 }).includes("hunter2"));
      return true;
    });
  }
});

Deno.test("Subscriber with a wrong password and no onError fails its reader", async () => {
  await using redis = await startGuarded("right");
  await using subscriber = new Subscriber(redis.as(":wrong"));
  await rejects(subscriber.subscribe("news"), { code: "auth_failed" });
  await rejects(take(subscriber), { code: "auth_failed" });
});

Deno.test("Subscriber with a wrong password tells onError, and heals when it is right", async () => {
  await using redis = await startGuarded("old");
  const seen = recorder();
  await using subscriber = new Subscriber(redis.as(":new"), seen.options);
  await rejects(subscriber.subscribe("news"), { code: "auth_failed" });
  match((await seen.error("auth_failed")).message, /refused the credentials/);
  await cli(redis, "CONFIG", "SET", "requirepass", "new");
  redis.password = "new";
  await seen.connected();
  await cli(redis, "PUBLISH", "news", "x");
  deepEqual(await takeTexts(subscriber), ["x"]);
});

Deno.test("Subscriber asks for rotating credentials at each dial", async () => {
  await using redis = await startGuarded("token-1");
  const seen = recorder();
  const answers = [new Error("no token"), "stale", "token-1", "token-2"];
  await using subscriber = new Subscriber(redis.as(":overridden"), {
    ...seen.options,
    credentials() {
      const answer = answers.shift();
      return answer instanceof Error ? Promise.reject(answer) : { password: answer };
    },
  });
  await subscriber.subscribe("news");
  deepEqual(seen.errors.map(({ code }) => code), ["not_ready", "auth_failed"]);
  equal(seen.errors[0].cause.message, "no token");
  await cli(redis, "CONFIG", "SET", "requirepass", "token-2");
  redis.password = "token-2";
  await cli(redis, "CLIENT", "KILL", "TYPE", "pubsub");
  await seen.connected(2);
  equal(await cli(redis, "PUBLISH", "news", "x"), 1);
});

Deno.test("The dial timeout bounds a credentials callback that hangs", async () => {
  await using redis = await startRedis();
  let given;
  const credentials = (signal) => new Promise(() => given = signal);
  await rejects(Connection.connect(redis.url, { credentials, dialTimeout: 50 }), {
    code: "timeout",
  });
  ok(given.aborted);
  await rejects(Connection.connect(redis.url, { credentials: () => "token" }), {
    code: "auth_failed",
    message: /gave no/,
  });
});

Deno.test("A refusal reads the same whatever the password is, so it gives none away", async () => {
  await using guarded = await startGuarded("right");
  await using open = await startRedis();
  await using echoing = await startScriptedServer(([, password]) => `-ERR no ${password} here\r\n`);
  for (const { port } of [guarded, open, echoing]) {
    const errors = await Promise.all(
      ["hunter2", "password", "user", "invalid", "ERR", "e"].map((password) =>
        Connection.connect(`redis://:${password}@127.0.0.1:${port}`).catch((error) => error)
      ),
    );
    for (const { code, message, cause } of errors) {
      deepEqual([code, message, cause], ["auth_failed", errors[0].message, undefined]);
    }
  }
});
