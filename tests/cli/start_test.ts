import { deepStrictEqual, match, notStrictEqual, ok, strictEqual } from "node:assert/strict";
import { request } from "node:http";
import { text } from "node:stream/consumers";
import { run, startTask } from "../browser/_start.ts";
import { startHub } from "../support/hub_process.ts";
import { startRedis } from "../support/redis_server.ts";
import { until } from "../support/until.ts";
import { get, publish } from "./_client.ts";
import { KEY } from "./_config.ts";

/** Pastes one hub's subscribe line and another's publish line into a shell. */
async function paste({ subscribe }, { publish }) {
  await using subscriber = run("sh", ["-c", `exec ${subscribe} -sS`]);
  await until(() => subscriber.lines.length > 0, "the stream to open");
  await using publisher = run("sh", ["-c", `exec ${publish} -sS`]);
  strictEqual(await publisher.code, 0);
  match(publisher.lines[0], /^urn:uuid:/);
  await until(() => subscriber.lines.includes("data: Hello"), "the update");
  ok(subscriber.lines.includes(`id: ${publisher.lines[0]}`));
}

const tokenOf = ({ publish }) => /Bearer ([\w.-]+)/.exec(publish)[1];

Deno.test("deno task start prints two curl lines that work, under a key of its own", async () => {
  let earlier, port;
  {
    await using hub = await startTask();
    await paste(hub, hub);
    ok(hub.lines.includes(`Respire is listening on ${hub.url}`));
    [earlier, port] = [tokenOf(hub), new URL(hub.url).port];
  }
  await using hub = await startTask({ PORT: port });
  const url = `http://127.0.0.1:${port}/.well-known/mercure`;
  notStrictEqual(tokenOf(hub), earlier);
  deepStrictEqual([await publish(url, earlier, "x"), await publish(url, tokenOf(hub), "x")], [
    401,
    200,
  ]);
});

Deno.test("deno task start joins a cluster when REDIS_URL and the keys are set", async () => {
  await using redis = await startRedis();
  const env = {
    REDIS_URL: redis.url,
    MERCURE_PUBLISHER_JWT_KEY: KEY,
    MERCURE_SUBSCRIBER_JWT_KEY: `${KEY}2`,
  };
  await using a = await startTask(env);
  await using b = await startTask(env);
  await paste(a, b);
  ok(!a.lines.join().includes(KEY));
  strictEqual(await publish(a.url, tokenOf(a), "only the sample topic is granted"), 403);
});

Deno.test("deno task start says how to get round a bad or a taken port", async () => {
  using taken = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  for (
    const [PORT, pattern] of [["http", /PORT: expected a port/], [
      `${taken.addr.port}`,
      /PORT=3001/,
    ]]
  ) {
    await using task = run(Deno.execPath(), ["task", "start"], { PORT });
    strictEqual(await task.code, 1);
    match(task.lines.join("\n"), pattern);
  }
});

/** Asks for the playground's token, with headers that `fetch` would not send. */
function askForToken({ url, origin }, headers = { origin }, { method = "POST", query = "" } = {}) {
  return new Promise((resolve, reject) => {
    request(`${url}/ui/token${query}`, { method, headers, agent: false }, async (response) => {
      resolve({
        status: response.statusCode,
        headers: response.headers,
        body: await text(response),
      });
    }).on("error", reject).end();
  });
}

Deno.test("deno task start hands a token to its own page on loopback, and to no other", async () => {
  await using hub = await startTask({ MERCURE_EXTRA_DIRECTIVES: "cors_origins *" });
  ok(hub.lines.includes(`  ${hub.origin}/`));
  const { body, headers } = await askForToken(hub);
  strictEqual(await publish(hub.url, body, "x"), 200);
  strictEqual(headers["access-control-allow-origin"], undefined);
  strictEqual(headers["cache-control"], "no-store");
  const [, page] = await get(hub.origin);
  ok(!page.includes("eyJ"));

  const { origin, port } = hub;
  const named = (name) => ({ host: `${name}:${port}`, origin: `http://${name}:${port}` });
  for (
    const refused of [
      {},
      { origin: "null" },
      { origin: "https://other.example" },
      { origin: "http://127.0.0.1:1" },
      named("rebound.example"),
      named("localhost.rebound.example"),
      named("127.0.0.1.rebound.example"),
      { origin, "x-forwarded-for": "192.0.2.1" },
      { origin, "forwarded": "for=192.0.2.1" },
    ]
  ) strictEqual((await askForToken(hub, refused)).status, 403, JSON.stringify(refused));
  strictEqual((await askForToken(hub, named("localhost"))).status, 200);
  strictEqual((await askForToken(hub, { origin }, { method: "GET" })).status, 405);
  strictEqual((await askForToken(hub, { origin }, { query: "?name=%3Cb%3E" })).status, 400);
});

Deno.test("deno task start hands out no token when either key is real", async () => {
  for (const name of ["MERCURE_PUBLISHER_JWT_KEY", "MERCURE_SUBSCRIBER_JWT_KEY"]) {
    await using hub = await startTask({ [name]: KEY });
    strictEqual((await askForToken(hub)).status, 404);
    match((await get(hub.origin))[1], /This hub hands out none/);
  }
});

Deno.test("on Redis, the playground's token keeps to the sample topics", async () => {
  await using redis = await startRedis();
  await using hub = await startTask({ REDIS_URL: redis.url });
  const { body: token } = await askForToken(hub);
  strictEqual(await publish(hub.url, token, "x"), 403);
  const statuses = [];
  for (const path of ["", "/exact/news", "/exact/https%3A%2F%2Fexample.com%2Fbooks%2F1"]) {
    const headers = { Authorization: `Bearer ${token}` };
    statuses.push((await get(`${hub.url}/subscriptions${path}`, { headers }))[0]);
  }
  deepStrictEqual(statuses, [403, 403, 200]);
});

Deno.test("the hub command serves a page only if a directive asks, and never a token", async () => {
  for (
    const [directive, ...expected] of [
      ["", 200, 404],
      ["debugger", 200, "debugger"],
      ["playground", "playground", "playground"],
    ]
  ) {
    const keys = { MERCURE_PUBLISHER_JWT_KEY: KEY, MERCURE_SUBSCRIBER_JWT_KEY: KEY };
    await using hub = await startHub({ env: { ...keys, MERCURE_EXTRA_DIRECTIVES: directive } });
    const answers = [await get(hub.origin), await get(`${hub.url}/ui/`)];
    const pages = answers.map(([status, html]) => /<title>Respire (\w+)/.exec(html)?.[1] ?? status);
    deepStrictEqual(pages, expected);
    strictEqual((await askForToken(hub)).status, 404);
    strictEqual(await publish(hub.origin, undefined, "sent to the wrong URL"), 405);
  }
});
