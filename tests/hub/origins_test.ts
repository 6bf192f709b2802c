import { deepEqual, equal, match } from "node:assert/strict";
import { bearer, hubTest, PATH } from "./harness.ts";

const APP = "https://app.example";
const METADATA = `/.well-known/oauth-protected-resource${PATH}`;

async function cors(site, Origin) {
  const { headers } = await site.request("?match=a", { method: "HEAD", headers: { Origin } });
  equal(headers.get("vary"), "Origin");
  return ["origin", "credentials"].map((name) => headers.get(`access-control-allow-${name}`));
}

hubTest(
  "a preflight is allowed, and a stream exposes its cursor",
  { corsOrigins: [APP] },
  async (site) => {
    const wanted = ["authorization", "cache-control", "last-event-id", "idempotency-key"];
    const { status, headers } = await site.request("", {
      method: "OPTIONS",
      headers: {
        Origin: APP,
        "Access-Control-Request-Method": "QUERY",
        "Access-Control-Request-Headers": wanted.join(),
      },
    });
    equal(status, 204);
    equal(headers.get("access-control-allow-origin"), APP);
    match(headers.get("access-control-allow-methods"), /POST, QUERY/);
    const allowed = headers.get("access-control-allow-headers").split(", ");
    deepEqual(wanted.filter((name) => !allowed.includes(name)), []);
    const stream = await site.subscribe("match=a", { Origin: APP });
    match(
      stream.headers.get("access-control-expose-headers"),
      / Last-Event-ID, Link, Mercure-Last-/,
    );
  },
);

const corsOrigins = [
  "HTTPS://App.Example:443/",
  "capacitor://localhost",
  "https://*.example.com",
  "http://*.localhost:8080",
  "https://*.github.io",
  "https://*.co.uk",
  "https://*.org",
];

hubTest("a wildcard gives credentials only within one domain", { corsOrigins }, async (site) => {
  const trusted = [APP, corsOrigins[1], "https://a.b.example.com", "http://a.localhost:8080"];
  for (const origin of trusted) deepEqual(await cors(site, origin), [origin, "true"]);
  for (const origin of ["https://a.github.io", "https://a.co.uk", "https://a.org"]) {
    deepEqual(await cors(site, origin), [origin, null]);
  }
  const refused = [
    "https://example.com",
    "https://notexample.com",
    "http://a.example.com",
    "https://a.example.com:8443",
    "https://a.example.com.other.example",
    "https://other.example/.example.com",
    "null",
  ];
  for (const origin of refused) deepEqual(await cors(site, origin), [null, null], origin);
  await cors(site, new URL(site.url).origin);
  deepEqual(site.reasons(), refused.map(() => "cors_origin"));
});

hubTest("* allows anyone, without credentials", { corsOrigins: ["*", APP] }, async (site) => {
  deepEqual(await cors(site, "https://other.example"), ["*", null]);
  deepEqual(await cors(site, APP), [APP, "true"]);
});

const FORWARDED = {
  "X-Forwarded-Proto": "https, http",
  "X-Forwarded-Host": "Hub.Example:443, inner",
  "X-Forwarded-For": "198.51.100.1, 203.0.113.7:4711, 10.0.0.2",
};

async function seenThroughProxy(site) {
  const { body } = await site.request(METADATA, { headers: FORWARDED });
  await site.request("", { headers: FORWARDED });
  return [JSON.parse(body).resource, site.log.pop().address];
}

hubTest(
  "a trusted proxy names the origin and the client",
  { trustedProxies: ["private_ranges"] },
  async (site) => {
    const aud = `https://hub.example${PATH}`;
    deepEqual(await seenThroughProxy(site), [aud, "203.0.113.7"]);
    const token = bearer(await site.token({ aud, publish: ["a"] }));
    equal((await site.post("topic=a", { ...token, ...FORWARDED })).status, 200);
    equal((await site.post("topic=a", token)).status, 401);
    const headers = { "X-Forwarded-Host": 'a"b' };
    equal((await site.request("?match=a", { headers })).status, 400);
  },
);

hubTest(
  "any other peer's forwarding headers are ignored",
  { trustedProxies: ["10.0.0.0/8"] },
  async (site) => {
    deepEqual(await seenThroughProxy(site), [site.url, "127.0.0.1"]);
  },
);

const pinned = { publicUrls: [`https://hub.example${PATH}`], trustedProxies: ["127.0.0.1"] };

hubTest("publicUrls turns other hosts away, but not the health check", pinned, async (site) => {
  equal((await site.request("?match=a")).status, 421);
  equal((await site.subscribe("match=a", FORWARDED)).status, 200);
  equal((await site.request("/healthz")).status, 200);
});

const resourceIdentifier = "https://hub.example/live";

hubTest("resourceIdentifier is the audience and the base", { resourceIdentifier }, async (site) => {
  const stream = await site.subscribe({ match_urlpattern: "/books/:id" });
  await site.publish({ topic: "https://hub.example/books/1", data: "1" });
  deepEqual(await stream.data(1), ["1"]);
  equal((await site.post({ topic: "/live/subscriptions/x" })).status, 400);
  const { status, headers } = await site.post(
    "topic=a",
    bearer(await site.token({ aud: site.url })),
  );
  equal(status, 401);
  match(headers.get("www-authenticate"), /"https:\/\/hub.example\/.well-known\/oauth-[^/]+\/live"/);
});
