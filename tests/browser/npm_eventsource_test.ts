import { EventSource } from "eventsource";
import { deepStrictEqual } from "node:assert/strict";
import { cli } from "../support/redis_cli.ts";
import { until } from "../support/until.ts";
import { startCluster, TOPIC } from "./_cluster.ts";

Deno.test("npm's eventsource resumes on another node, and hears of a gap", async () => {
  await using cluster = await startCluster();
  const { nodes: [first, second], balancer, token } = cluster;
  const source = new EventSource(`${cluster.url}?match=${TOPIC}&recover=1`, {
    fetch: (url, init) =>
      fetch(url, { ...init, headers: { ...init.headers, Authorization: `Bearer ${token}` } }),
  });
  using _ = { [Symbol.dispose]: () => source.close() };
  const events = [];
  for (const name of ["message", "order", "mercure"]) {
    source.addEventListener(name, ({ type, data }) => events.push([type, data]));
  }
  const upTo = (last) => until(() => events.some(([, data]) => data === last), last);
  await until(() => source.readyState === EventSource.OPEN);

  // Before its first event, so only the checkpoint can tell the other node where it was.
  await first.kill();
  await cluster.publish(second, "while away", { retry: "100" });
  balancer.target = second.port;
  await upTo("while away");

  await first.start();
  await second.kill();
  await cluster.publish(first, "é\r\n🌬", { type: "order" });
  balancer.target = first.port;
  await upTo("é\n🌬");

  await cli(cluster.redis, "FLUSHALL");
  await cluster.publish(first, "after");
  await upTo("after");
  deepStrictEqual(events, [
    ["message", "while away"],
    ["order", "é\n🌬"],
    ["mercure", '{"type":"gap"}'],
    ["message", "after"],
  ]);
});
