import { deepEqual, equal, match, ok } from "node:assert/strict";
import { RedisTransport } from "@respire/respire/transport";
import { startProxy } from "../support/fault_proxy.ts";
import { freePort } from "../support/ports.ts";
import { which } from "../support/programs.ts";
import { startRedis } from "../support/redis_server.ts";
import { until } from "../support/until.ts";
import {
  bearer,
  follow,
  FORM,
  hubTest,
  NODE_FRONTS,
  PATH,
  startHub,
  tlsOptions,
} from "./harness.ts";

hubTest("metrics go by the Go hub's names", {}, async (site) => {
  await site.subscribe("match=a");
  await (await site.subscribe("match=a")).close();
  await site.subscribers(1);
  await site.publish("topic=a");
  await site.post("topic=a", {});
  const expected = {
    mercure_subscribers_connected: 1,
    mercure_subscribers_total: 2,
    mercure_updates_total: 1,
    mercure_updates_failed_total: 0,
    mercure_ready: 1,
    mercure_lag_seconds: 0,
    'mercure_gaps_total{reason="epoch"}': 0,
    'mercure_requests_refused_total{reason="missing_token"}': 1,
  };
  for (const [name, value] of Object.entries(expected)) equal(await site.metric(name), value, name);
});

async function isToldToRetry(site) {
  const { status, headers, body } = await site.request("?match=a&last_event_id=x");
  equal(status, 200);
  equal(headers.get("content-type"), "text/event-stream");
  equal(headers.get("mercure-last-event-id"), "x");
  match(body, /^: unavailable\nretry: \d+\n\n$/);
  const refused = await site.post("topic=a");
  deepEqual([refused.status, refused.headers.get("retry-after")], [503, "1"]);
}

hubTest("a draining hub turns clients away so that they retry", {}, async (site) => {
  const stream = await site.subscribe("match=a");
  equal((await site.request("/healthz")).status, 200);
  await Promise.all([site.hub.close(), site.hub.close()]);
  ok(await stream.ended);
  deepEqual(site.hub.health(), { ready: false, draining: true, lag: 0, subscribers: 0 });
  equal((await site.request("/healthz")).status, 503);
  await isToldToRetry(site);
});

hubTest("close finishes a publish that has begun", () => {
  const asked = Promise.withResolvers();
  const authorize = ({ action }) => void (action === "publish" && asked.resolve());
  return { authorize, asked };
}, async (site) => {
  const stream = await site.subscribe("match=a");
  const token = bearer(await site.token({ publish: ["a"] }));
  const head = site.head("POST", "", { ...token, "Content-Type": FORM, "Content-Length": 17 });
  const link = await site.socket(`${head}topic=a`);
  await site.options.asked.promise;
  const closed = site.front === "fetch" ? site.hub.close() : site.server.close();
  link.write("&data=last");
  equal(await link.status(), 200);
  await closed;
  deepEqual(await stream.data(1), ["last"]);
});

hubTest(
  "close spreads its disconnects, and delivers meanwhile",
  { drainTimeout: 1000 },
  async (site) => {
    const streams = await Promise.all(Array.from({ length: 40 }, () => site.subscribe("match=a")));
    const closed = site.hub.close();
    await site.transport.dispatch({ topics: ["a"], data: "late" });
    equal(site.hub.health().subscribers, 40);
    await closed;
    for (const stream of streams) {
      deepEqual([await stream.ended, await stream.data(1)], [true, [
        "late",
      ]]);
    }
  },
);

const patient = { drainTimeout: 200, maxQueuedBytes: 2 ** 30, stallTimeout: 2 ** 30 };

hubTest("a subscriber that never reads does not hold up the end", patient, async (site) => {
  const idle = await site.subscribe("match=idle");
  await site.stall("match=a");
  await site.socket("");
  await site.subscribers(2);
  for (let i = 0; i < 24; i++) await site.hub.publish({ topics: ["a"], data: "x".repeat(2 ** 20) });
  await (site.front === "fetch" ? site.hub.close() : site.server.close());
  equal(site.hub.health().subscribers, 0);
  ok(await idle.ended);
});

hubTest("HTTP/2 clients that say goodbye leave the process standing", {}, async (site) => {
  const { cert } = await tlsOptions();
  for (let i = 0; i < 30; i++) {
    using client = Deno.createHttpClient({ caCerts: [cert] });
    const stream = await site.subscribe("match=a", {}, { client });
    for (let j = 0; j < 3; j++) await site.request("/healthz", { client });
    await stream.close();
  }
  await site.subscribers(0);
}, ["node:http2"]);

hubTest("streams end when their transport closes", {}, async (site) => {
  const stream = await site.subscribe("match=a");
  await site.transport.close();
  ok(await stream.ended);
  await isToldToRetry(site);
});

for (const front of ["fetch", ...NODE_FRONTS]) {
  Deno.test(`subscribers outlive a Redis outage, and publishers get 503 (${front})`, async () => {
    await using redis = await startRedis();
    await using proxy = await startProxy(redis.port);
    await using transport = new RedisTransport(proxy.url, { dispatchTimeout: 1000 });
    await using direct = new RedisTransport(redis.url);
    await using site = await startHub(front, { transport });
    await until(() => site.hub.health().ready);
    const stream = await site.subscribe("match=a");

    await proxy.stop();
    await until(() => !site.hub.health().ready);
    equal((await site.request("/healthz")).status, 200);
    await isToldToRetry(site);
    equal(await site.metric("mercure_updates_failed_total"), 1);
    await direct.dispatch({ topics: ["a"], data: "meanwhile" });

    await proxy.start();
    deepEqual(await stream.data(1), ["meanwhile"]);
  });
}

hubTest("one tiny event passes nginx's defaults at once", {}, async (site) => {
  const dir = await Deno.makeTempDir({ prefix: "respire-nginx-" });
  const port = freePort();
  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    .map((name) => `${name}_temp_path ${dir}/${name};`).join(" ");
  await Deno.writeTextFile(
    `${dir}/nginx.conf`,
    `daemon off; master_process off; pid ${dir}/pid; error_log stderr; events {}
    http { access_log off; gzip on; ${temporary}
      server { listen 127.0.0.1:${port}; location / { proxy_pass ${
      new URL(site.url).origin
    }; } } }`,
  );
  const args = ["-p", dir, "-c", `${dir}/nginx.conf`];
  const nginx = new Deno.Command(which("nginx") ?? "nginx", { args, stderr: "null" }).spawn();
  try {
    const url = `http://127.0.0.1:${port}${PATH}?match=a`;
    const headers = { "Accept-Encoding": "gzip" };
    const proxied = follow(await until(() => site.fetch(url, { headers }).catch(() => {})));
    const unproxied = await site.subscribe("match=a", headers);
    await site.publish("topic=a&data=x");
    // No heartbeat is due, so nothing else could push it out of a buffer.
    for (const stream of [proxied, unproxied]) deepEqual(await stream.data(1), ["x"]);
    await proxied.close();
  } finally {
    nginx.kill("SIGKILL");
    await nginx.status;
    await Deno.remove(dir, { recursive: true });
  }
});
