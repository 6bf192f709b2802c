import { deepEqual, equal, ok } from "node:assert/strict";
import { until } from "../support/until.ts";
import { bearer, FORM, hubTest, KEY, NODE_FRONTS } from "./harness.ts";

hubTest("a body at the limit passes, and one byte more gets 413", {}, async (site) => {
  const stream = await site.subscribe("match=a");
  const headers = { ...bearer(await site.token({ publish: ["a"] })), "Content-Type": FORM };
  for (const sized of [true, false]) {
    for (const [extra, status] of [[0, 200], [1, 413]]) {
      const bytes = new TextEncoder().encode(
        `topic=a&id=${status}&pad=`.padEnd(2 ** 20 + extra, "x"),
      );
      const body = sized ? bytes : ReadableStream.from([bytes]);
      equal((await site.request("", { method: "POST", headers, body })).status, status);
    }
  }
  await site.publish("topic=a&id=last");
  deepEqual((await stream.events(3)).map((event) => event.id), ["200", "200", "last"]);
});

hubTest(
  "a declared length past the limit is refused unread",
  { maxRequestBodySize: 10 },
  async (site) => {
    const head = site.head("QUERY", "", { "Content-Type": FORM, "Content-Length": 11 });
    equal(await (await site.socket(head)).status(), 413);
  },
);

hubTest("a connection serves on after a refused body", {}, async (site) => {
  const head = site.head("POST", "", { "Content-Length": 500_000 });
  const link = await site.socket(head + "x".repeat(500_000) + site.head("GET"));
  await until(() => / 401 .* 400 /s.test(link.text));
}, NODE_FRONTS);

hubTest("topics, fields and matchers stop at their limits", {}, async (site) => {
  const many = (count) => Array.from({ length: count }, (_, i) => `t${i}`);
  for (const [over, publish, subscribe] of [[0, 200, 200], [1, 413, 400]]) {
    const long = "é".repeat(2048) + "x".repeat(over);
    const updates = [{ topic: many(1000 + over) }, { topic: long }, { topic: "a", id: long }];
    for (const fields of [...updates, `topic=a${"&x".repeat(9999 + over)}`]) {
      equal((await site.post(fields)).status, publish);
    }
    equal((await site.subscribe({ match: many(100 + over) })).status, subscribe);
    equal((await site.subscribe({ match: "x".repeat(4096 + over) })).status, subscribe);
  }
});

hubTest(
  "the limits can be set",
  { maxTopics: 1, maxMatchers: 1, maxPatternLength: 2 },
  async (site) => {
    equal((await site.post({ topic: ["a", "b"] })).status, 413);
    equal((await site.request("?match=a&match=b")).status, 400);
    equal((await site.request("?match=abc")).status, 400);
    equal((await site.subscribe("match=ab")).status, 200);
  },
);

hubTest("a 0.x URL has room for 1,000 topics", { compatibility: 8 }, async (site) => {
  const query = Array.from({ length: 1000 }, (_, i) => `topic=https://example.com/books/${i}`);
  equal((await site.subscribe(query.join("&"))).status, 200);
  equal(await (await site.socket(site.head("GET", query.join("&")))).status(), 200);
  equal((await site.subscribe(`${query.join("&")}&topic=a`)).status, 400);
}, NODE_FRONTS);

const capped = {
  subscriptionLimits: { total: 6, perToken: 1, perClient: 2 },
  trustedProxies: ["127.0.0.1"],
};

hubTest("two issuers' subjects are capped apart", {
  subscriptionLimits: { perToken: 1 },
  issuers: ["a", "b"].map((id) => ({ id, subscriber: { key: KEY } })),
}, async (site) => {
  for (const [iss, status] of [["a", 200], ["b", 200], ["a", 429]]) {
    const token = await site.token({ iss, sub: "1" });
    equal((await site.subscribe("match=a", bearer(token))).status, status);
  }
});

hubTest("open streams are capped by node, token and client", capped, async (site) => {
  const open = (address, token) =>
    site.subscribe("match=a", { "X-Forwarded-For": address, ...token && bearer(token) });
  const first = await open("192.0.2.1", await site.token({ sub: "one" }));
  const again = await site.token({ sub: "one", jti: "2" });
  const refused = await open("192.0.2.2", again);
  equal(refused.status, 429);
  ok(refused.headers.get("retry-after") >= 5 && refused.headers.get("retry-after") <= 10);

  const nameless = await site.token();
  const cases = [
    ["192.0.2.3", nameless, 200],
    ["192.0.2.4", nameless, 429],
    ["2001:db8::1", undefined, 200],
    ["2001:DB8:0:0:ffff::2", undefined, 200],
    ["2001:db8::3", undefined, 429],
    ["2001:db8:0:1::3", undefined, 200],
    ["192.0.2.5", undefined, 200],
    ["192.0.2.6", undefined, 429],
    ["192.0.2.7", "bad", 401],
  ];
  for (const [address, token, status] of cases) {
    equal((await open(address, token)).status, status, address);
  }
  await first.close();
  await site.subscribers(5);
  // A refusal gives its seat back.
  equal((await site.request("?match_urlpattern=/(")).status, 400);
  equal((await open("192.0.2.2", again)).status, 200);
});

hubTest("a body that never comes gets 408", { requestTimeout: 500 }, async (site) => {
  const head = site.head("QUERY", "", { "Content-Type": FORM, "Content-Length": 100 });
  equal(await (await site.socket(`${head}match=`)).status(), 408);
});

hubTest(
  "headers that never come close the link, but a stream stays",
  { requestTimeout: 500 },
  async (site) => {
    const streams = [
      await site.subscribe("match=a"),
      await site.socket(site.head("GET", "match=a")),
    ];
    for (const text of ["", "GET / HTTP/1.1\r\nHo", ""]) await (await site.socket(text)).closed;
    await site.hub.publish({ topics: ["a"], data: "still here" });
    await until(() => streams.every((stream) => stream.text.includes("still here")));
  },
  NODE_FRONTS,
);

const BULK = "x".repeat(64 * 1024);

hubTest("100 subscribers that never read are cut off, and delay nobody", {}, async (site) => {
  await Promise.all(Array.from({ length: 100 }, () => site.stall("match=a")));
  const reader = (await site.fetch("?match=a")).body.getReader();
  await site.subscribers(101);
  let owed = ":\n".length;
  for (let round = 0; site.hub.health().subscribers > 1; round++) {
    ok(round < 1000, "Nobody was cut off");
    await site.hub.publish({ topics: ["a"], id: "1", data: BULK });
    for (owed += `id: 1\ndata: ${BULK}\n\n`.length; owed > 0;) {
      owed -= (await reader.read()).value.length;
    }
  }
  await reader.cancel();
  equal(site.log.length, 100);
  for (const { kind, reason, queuedBytes } of site.log) {
    deepEqual([kind, reason], ["dropped", "slow"]);
    ok(queuedBytes < 2 ** 20 + 4 * BULK.length);
  }
  equal(await site.metric('mercure_subscribers_dropped_total{reason="slow"}'), 100);
});

hubTest("a replay that is never read is cut off", { stallTimeout: 100 }, async (site) => {
  for (let i = 0; i < 500; i++) await site.hub.publish({ topics: ["a"], data: BULK });
  await site.stall("match=a&last_event_id=earliest");
  const { reason, queuedBytes } = await until(() => site.log[0]);
  equal(reason, "stalled");
  ok(queuedBytes < 2 ** 20);
  await site.subscribers(0);
});

hubTest("an HTTP/2 stream that is never read is cut off alone", {}, async (site) => {
  const stalled = await site.fetch("?match=a");
  const healthy = await site.subscribe("match=b");
  await until(async () => {
    for (let i = 0; i < 8; i++) await site.hub.publish({ topics: ["a"], data: BULK });
    return site.reasons().includes("slow");
  });
  await stalled.body.cancel().catch(() => {});
  await site.publish("topic=b&data=fine");
  deepEqual(await healthy.data(1), ["fine"]);
}, ["node:http2"]);
