import { deepEqual, equal, match } from "node:assert/strict";
import { bearer, hubTest, KEY, legacyToken, PATH } from "./harness.ts";

const keys = { issuers: [], compatibility: 8, publisher: { key: KEY }, subscriber: { key: KEY } };
const publisher = bearer(await legacyToken({ publish: ["*"] }));

hubTest("0.x: topic takes a URI template, and the claim grants with one", keys, async (site) => {
  const token = bearer(await legacyToken({ subscribe: ["https://x.example/own/{id}"] }));
  const stream = await site.subscribe({ topic: ["https://x.example/{a}/{b}", "{broken"] }, token);
  for (const topic of ["https://x.example/other/1", "https://x.example/own/1"]) {
    await site.publish({ topic, data: topic, private: "on" }, publisher);
  }
  await site.publish({ topic: "https://x.example/a/b/c" }, publisher);
  await site.publish({ topic: "{broken", data: "literal" }, publisher);
  deepEqual(await stream.data(2), ["https://x.example/own/1", "literal"]);
});

hubTest(
  "0.x: a token comes by header, query or cookie",
  { ...keys, anonymous: false },
  async (site) => {
    const token = await legacyToken({ subscribe: ["*"] });
    const status = async (query, headers) => (await site.subscribe(query, headers)).status;
    equal(
      await status(`topic=a&authorization=${token}`, { Cookie: "mercureAuthorization=x" }),
      200,
    );
    equal(await status("topic=a", { Cookie: `mercureAuthorization=${token}` }), 200);
    equal(await status("topic=a&authorization=bad", bearer(token)), 200);
    equal(await status(`match=a&authorization=${token}`), 401);
    for (const headers of [{}, { Authorization: "Basic YTpi" }, bearer("bad")]) {
      const answer = await site.request("?topic=a", { headers });
      deepEqual([answer.status, answer.headers.get("www-authenticate")], [401, null]);
    }
    const cookie = { Cookie: `mercureAuthorization=${await legacyToken({ publish: ["*"] })}` };
    equal((await site.post("topic=a", cookie)).status, 401);
  },
);

hubTest('0.x: a token with "mercure": [] is valid and grants nothing', keys, async (site) => {
  const token = bearer(await legacyToken([]));
  const stream = await site.subscribe("topic=a", token);
  equal((await site.post("topic=a", token)).status, 403);
  await site.publish("topic=a&data=private&private=on", publisher);
  await site.publish("topic=a&data=public", publisher);
  deepEqual(await stream.data(1), ["public"]);
});

hubTest("each dialect takes every cursor name, and answers with its own", keys, async (site) => {
  for (const id of ["1", "2"]) await site.publish({ topic: "a", id, data: id }, publisher);
  for (const name of ["lastEventID", "Last-Event-ID", "last_event_id"]) {
    for (const [matcher, expected] of [["topic", ["1", null]], ["match", [null, "1"]]]) {
      const stream = await site.subscribe({ [matcher]: "a", [name]: "1" });
      const names = ["last-event-id", "mercure-last-event-id"];
      deepEqual(names.map((name) => stream.headers.get(name)), expected);
      deepEqual(await stream.data(1), ["2"]);
    }
  }
  equal((await site.subscribe("topic=a&lastEventID=")).headers.get("last-event-id"), null);
});

hubTest("0.x: fewer characters are forbidden, and nothing can be forged", keys, async (site) => {
  const cases = [
    [{ topic: "#room\u200b", id: "a\t\u200b", type: "a\x01b" }, 200],
    [{ topic: "a", id: "a\nb" }, 400],
    [{ topic: "a", id: "a\x01" }, 400],
    [{ topic: "a", type: "a\rb" }, 400],
    [{ topic: "a", type: "mercure" }, 400],
    [{ topic: `/app${PATH}` }, 403],
    [{ topic: "/.well-known/%6Dercure/subscriptions/a/b" }, 403],
    [{ topic: Array(1001).fill("a") }, 400],
  ];
  for (const [fields, status] of cases) equal((await site.post(fields, publisher)).status, status);
  // Another writer of the stream may have stored such an ID.
  await site.transport.dispatch({ topics: ["a"], id: "a\x01" });
  const stream = await site.subscribe({ topic: "a", lastEventID: "a\x01" });
  equal(stream.headers.get("last-event-id"), "a%01");
});

hubTest(
  "compatibility 7 lets any publisher send a public update",
  { compatibility: 7 },
  async (site) => {
    const token = bearer(await legacyToken({ publish: [] }));
    equal((await site.post("topic=a", token)).status, 200);
    equal((await site.post("topic=a&private=on", token)).status, 403);
    equal((await site.post("topic=a", bearer(await site.token({ publish: ["b"] })))).status, 403);
    // A subscriber's token, where both roles share a key.
    equal(
      (await site.post("topic=a", bearer(await legacyToken({ subscribe: ["*"] })))).status,
      403,
    );
  },
);

hubTest("a strict hub names a 0.x request as such", {}, async (site) => {
  equal((await site.request("?topic=a", { headers: publisher })).status, 400);
  equal((await site.post("topic=a", publisher)).status, 401);
  equal(site.log[0].reason, "legacy_request");
  match(site.log[1].message, /protocol_version_compatibility 8/);
});
