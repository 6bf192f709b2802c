// A browser's own EventSource, with a cookie, from a page on another origin.
import { deepStrictEqual, ok, strictEqual } from "node:assert/strict";
import { cli } from "../support/redis_cli.ts";
import { until } from "../support/until.ts";
import { launch } from "./_chromium.ts";
import { startCluster, TOPIC } from "./_cluster.ts";

async function subscribe(page, cluster, query = "") {
  const handle = await page.evaluateHandle((url) => {
    const source = new EventSource(url, { withCredentials: true });
    const seen = { source, events: [], opens: 0, errors: 0 };
    source.onopen = () => seen.opens++;
    source.onerror = () => seen.errors++;
    source.onmessage = ({ data }) => seen.events.push(data);
    source.addEventListener("mercure", ({ data }) => seen.events.push(JSON.parse(data)));
    return seen;
  }, `${cluster.url}?match=${TOPIC}${query}`);
  const read = () =>
    handle.evaluate(({ source, ...seen }) => ({ ...seen, closed: source.readyState === 2 }));
  const when = (check) =>
    until(
      async () => {
        const seen = await read();
        return check(seen) && seen;
      },
      String(check),
      60_000,
    );
  await when(({ opens, errors }) => opens + errors > 0);
  return { read, when, upTo: (last) => when(({ events }) => events.includes(last)) };
}

Deno.test("EventSource needs the cookie and an allowed origin", async () => {
  await using cluster = await startCluster();
  await using browser = await launch();
  const [node] = cluster.nodes;
  const page = await browser.open(cluster.appOrigin);
  ok((await (await subscribe(page, cluster)).read()).closed);
  await node.log(({ reason }) => reason === "missing_token");

  await page.goto(`${cluster.appOrigin}/login`);
  strictEqual(await page.evaluate(() => document.cookie), "");
  const source = await subscribe(page, cluster);
  await cluster.publish(node, "two\nlines");
  deepStrictEqual((await source.upTo("two\nlines")).events, ["two\nlines"]);

  // Cookies ignore the port, so this origin's requests carry it too.
  await page.goto(`http://localhost:${node.port}/`);
  ok((await (await subscribe(page, cluster)).read()).closed);
  await node.log(({ reason }) => reason === "cors_origin");
});

Deno.test("EventSource resumes on another node after its own is killed", async () => {
  await using cluster = await startCluster();
  await using browser = await launch();
  const { nodes: [first, second], balancer } = cluster;
  const page = await browser.open(`${cluster.appOrigin}/login`);
  const plain = await subscribe(page, cluster);
  await cluster.publish(second, "before", { retry: "100" });
  await plain.upTo("before");

  await first.kill();
  await plain.when(({ errors }) => errors > 0);
  await cluster.publish(second, "while away 1");
  await cluster.publish(second, "while away 2");
  balancer.target = second.port;
  await plain.when(({ opens }) => opens === 2);
  await cluster.publish(second, "after");
  const { events } = await plain.upTo("after");
  deepStrictEqual(events, ["before", "while away 1", "while away 2", "after"]);
});

Deno.test("EventSource outlives a Redis outage, even if it connects during it", async () => {
  await using cluster = await startCluster();
  await using browser = await launch();
  const { nodes: [first, second], redis, balancer } = cluster;
  const page = await browser.open(`${cluster.appOrigin}/login`);
  const source = await subscribe(page, cluster, "&recover=1");
  await cluster.publish(second, "before", { retry: "100" });
  await source.upTo("before");

  await redis.stop();
  for (const node of [first, second]) await node.log("redis_unavailable");
  strictEqual((await source.read()).errors, 0);
  // The other node has never served it, and cannot ask Redis about its cursor.
  balancer.target = second.port;
  for (const link of balancer.links) link.cut();
  await source.when(({ opens }) => opens > 1);
  await redis.start();
  await cluster.publish(first, "after");
  const { events, closed } = await source.upTo("after");
  // A restarted Redis may have lost writes, for all that the hub knows, so a gap is allowed.
  deepStrictEqual(events.filter((event) => event.type !== "gap"), ["before", "after"]);
  ok(!closed);
});

Deno.test("with recover=1, EventSource misses nothing before its first event", async () => {
  await using cluster = await startCluster();
  await using browser = await launch();
  const { nodes: [first, second], balancer } = cluster;
  await cluster.publish(first, "older than the subscription");
  const page = await browser.open(`${cluster.appOrigin}/login`);
  const recovering = await subscribe(page, cluster, "&recover=1");
  const plain = await subscribe(page, cluster);

  await first.kill();
  await cluster.publish(second, "while away");
  balancer.target = second.port;
  for (const source of [recovering, plain]) await source.when(({ opens }) => opens === 2);
  await cluster.publish(second, "after");
  deepStrictEqual((await recovering.upTo("after")).events, ["while away", "after"]);
  deepStrictEqual((await plain.upTo("after")).events, ["after"]);
});

Deno.test("with recover=1, EventSource gets a gap event after FLUSHALL", async () => {
  await using cluster = await startCluster();
  await using browser = await launch();
  const [, second] = cluster.nodes;
  const page = await browser.open(`${cluster.appOrigin}/login`);
  const source = await subscribe(page, cluster, "&recover=1");
  await cluster.publish(second, "before");
  await source.upTo("before");

  await cli(cluster.redis, "FLUSHALL");
  await cluster.publish(second, "after");
  const { events, errors } = await source.upTo("after");
  deepStrictEqual(events, ["before", { type: "gap" }, "after"]);
  strictEqual(errors, 0);
});
