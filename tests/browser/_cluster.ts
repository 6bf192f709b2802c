// Two hub processes on one Redis, behind a balancer, with an application on another origin.
import { createCookie, createToken } from "../../hub/mod.ts";
import { startProxy } from "../support/fault_proxy.ts";
import { startHub } from "../support/hub_process.ts";
import { startRedis } from "../support/redis_server.ts";
import { until } from "../support/until.ts";

const KEY = "the key of the cluster that browsers test";
const ISSUER = "https://app.example";
export const TOPIC = "https://app.example/inbox/42";

export async function startCluster() {
  await using owned = new AsyncDisposableStack();
  const redis = owned.use(await startRedis({ config: ["appendonly yes", "appendfsync always"] }));
  // It sends every new connection to one node, which the test chooses.
  const balancer = owned.use(await startProxy(0));
  const url = `http://localhost:${balancer.port}/.well-known/mercure`;
  const signer = { key: KEY, issuer: ISSUER, audience: url };
  const token = await createToken({ subscribe: [TOPIC] }, signer);
  const publisherToken = await createToken({ publish: ["*"] }, signer);

  const app = owned.use(Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, (request) => {
    const headers = new Headers({ "Content-Type": "text/html" });
    if (request.url.endsWith("/login")) headers.set("Set-Cookie", createCookie(token));
    return new Response("<!doctype html><title>Application</title>", { headers });
  }));
  const appOrigin = `http://localhost:${app.addr.port}`;

  const env = {
    REDIS_URL: redis.url,
    MERCURE_PUBLISHER_JWT_KEY: KEY,
    MERCURE_SUBSCRIBER_JWT_KEY: KEY,
    MERCURE_TRUSTED_ISSUERS: ISSUER,
    MERCURE_EXTRA_DIRECTIVES: `cors_origins ${appOrigin}\nresource_identifier ${url}`,
  };
  const nodes = [owned.use(await startHub({ env })), owned.use(await startHub({ env }))];
  balancer.target = nodes[0].port;

  /** Publishes a private update. A 503 is tried again, under the same idempotency key. */
  async function publish(node, data, fields) {
    const headers = {
      "Authorization": `Bearer ${publisherToken}`,
      "Idempotency-Key": crypto.randomUUID(),
    };
    const body = new URLSearchParams({ topic: TOPIC, private: "on", data, ...fields });
    return await until(async () => {
      const response = await fetch(node.url, { method: "POST", headers, body });
      const text = await response.text();
      if (!response.ok && response.status !== 503) throw new Error(`${response.status}: ${text}`);
      return response.ok && text;
    }, `${data} to be published`);
  }

  const running = owned.move();
  return {
    redis,
    balancer,
    nodes,
    url,
    appOrigin,
    token,
    publish,
    [Symbol.asyncDispose]: () => running.disposeAsync(),
  };
}
