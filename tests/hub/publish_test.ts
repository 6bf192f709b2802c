import { deepEqual, equal, match, notEqual } from "node:assert/strict";
import * as fc from "fast-check";
import { bearer, FORM, hubTest, legacyToken, PATH } from "./harness.ts";

hubTest("a publish is answered with its ID, as plain text", {}, async (site) => {
  const { status, headers, body } = await site.post({ topic: "a", id: "", unknown: "ignored" });
  equal(status, 200);
  equal(headers.get("content-type"), "text/plain; charset=utf-8");
  match(body, /^urn:uuid:[\da-f-]{36}$/);
  equal(await site.publish({ topic: "a", id: "née <b>" }), "née <b>");
});

hubTest("line breaks in data make one event, with its ID unchanged", {}, async (site) => {
  const stream = await site.subscribe("match=a");
  const data = "\uFEFF one\rtwo\r\n\r\n three\n\nid: forged\nevent: forged\u2028\0\n";
  await site.publish({ topic: "a", id: "real", data });
  await site.publish({ topic: "a", id: "next" });
  deepEqual(await stream.events(2), [
    { id: "real", data: "\uFEFF one\ntwo\n\n three\n\nid: forged\nevent: forged\u2028\0\n" },
    { id: "next", data: "" },
  ]);
});

hubTest("no data, id or type forges a field", { compatibility: 8 }, async (site) => {
  const unit = fc.constantFrom("\r", "\n", "\0", " ", ":", "id:", "data", "é", "%", "+", "&", "$&");
  const name = fc.oneof(fc.string({ unit, maxLength: 2 }), fc.constant("x"));
  const update = fc.record({ data: fc.string({ unit }), id: name, type: name });
  const stream = await site.subscribe("match=a");
  const expected = [];
  for (const { data, id, type } of await fc.sample(update, { seed: 7, numRuns: 100 })) {
    const { status, body } = await site.post({ topic: "a", data, id, type });
    equal(status, /[\r\n\0]/.test(id + type) || id !== id.trim() ? 400 : 200);
    if (status !== 200) continue;
    expected.push({ ...type && { event: type }, id: body, data: data.replace(/\r\n?/g, "\n") });
  }
  deepEqual(await stream.events(expected.length), expected);
});

hubTest("an ID that a header would mangle is refused", { compatibility: 8 }, async (site) => {
  for (const headers of [undefined, bearer(await legacyToken({ publish: ["*"] }))]) {
    for (const id of ["a ", " a", " ", "a\t", "\ta", "a\x01b", "a\x7fb"]) {
      equal((await site.post({ topic: "a", id }, headers)).status, 400, JSON.stringify(id));
    }
  }
  for (const id of ["a b", "next"]) await site.publish({ topic: "a", id, data: id });
  deepEqual(await (await site.subscribe("match=a", { "Last-Event-ID": "a b" })).data(1), ["next"]);
});

hubTest("a bad update gets 400, and nothing is delivered", {}, async (site) => {
  const stream = await site.subscribe("match=*");
  const bodies = [
    "data=x",
    "topic=",
    "topic=a&topic=*",
    "topic=a%00",
    "topic=a%C2%85",
    "topic=a%E2%80%AE",
    "topic=a&data=%C3",
    "topic=a&data=%ED%A0%80",
    "topic=a&id=earliest",
    "topic=a&id=%23x",
    "topic=a&id=a%7F",
    "topic=a&type=mercure",
    "topic=a&type=a%09",
    "topic=a&retry=-1",
    "topic=a&retry=1e3",
    `topic=a&retry=${"9".repeat(30)}`,
  ];
  for (const body of bodies) equal((await site.post(body)).status, 400, body);

  const token = bearer(await site.token({ publish: ["*"] }));
  equal((await site.post("topic=a", { ...token, "Content-Type": "text/plain" })).status, 400);
  const body = Uint8Array.from("topic=a&data=\xff", (character) => character.charCodeAt(0));
  const headers = { ...token, "Content-Type": FORM };
  equal((await site.request("", { method: "POST", headers, body })).status, 400);
  await site.publish({ topic: "a", data: "only" });
  deepEqual(await stream.data(1), ["only"]);
});

hubTest("the hub's own topics are reserved in every spelling", {}, async (site) => {
  const reserved = [
    PATH,
    `${PATH}/subscriptions/exact/a/b`,
    `https://elsewhere.example${PATH}/x`,
    `ftp://elsewhere.example${PATH}?x`,
    "https://h/.well-known/%6Dercure/x",
    "/%2ewell-known/%6d%65%72%63%75%72%65",
    "https://h/x/../.well-known/./mercure/",
    "https://h\\.well-known\\mercure",
    "mercure/x",
    "https:mercure/x",
    "http:mercure/x",
    "#fragment",
    "HTTPS:?query",
    " ",
  ];
  // The answer is the same with no grant on the topic.
  const narrow = bearer(await site.token({ publish: ["a"] }));
  for (const topic of reserved) equal((await site.post({ topic }, narrow)).status, 400, topic);
  deepEqual(new Set(site.reasons()), new Set(["reserved_topic"]));
  for (const topic of [`${PATH}x`, `/app${PATH}`, `/?${PATH}`, `${PATH}%2Fx`, "http://[bad"]) {
    await site.publish({ topic });
  }
});

hubTest("a retry with an Idempotency-Key is stored once", {}, async (site) => {
  const stream = await site.subscribe("match=a");
  const token = bearer(await site.token({ publish: ["a"] }));
  const keyed = (key) => ({ ...token, "Idempotency-Key": key });
  const id = await site.publish({ topic: "a", data: "1" }, keyed("k"));
  equal(await site.publish({ topic: "a", data: "1" }, keyed("k")), id);
  equal((await site.post({ topic: "a", data: "other" }, keyed("k"))).status, 422);
  equal((await site.post({ topic: "a" }, keyed("k".repeat(256)))).status, 400);
  notEqual(await site.publish({ topic: "a", data: "2" }, keyed("k".repeat(255))), id);
  deepEqual(await stream.data(2), ["1", "2"]);
});

hubTest("a body that comes in pieces is put together", {}, async (site) => {
  const stream = await site.subscribe("match=a");
  const token = bearer(await site.token({ publish: ["a"] }));
  const headers = { ...token, "Content-Type": FORM, "Transfer-Encoding": "chunked" };
  const link = await site.socket(site.head("POST", "", headers));
  for (const byte of new TextEncoder().encode("topic=a&data=é%C3%A9😀")) {
    link.write(Uint8Array.of(0x31, 13, 10, byte, 13, 10));
  }
  link.write("0\r\n\r\n");
  equal(await link.status(), 200);
  deepEqual(await stream.data(1), ["éé😀"]);
});

hubTest("a body that is cut short publishes nothing", {}, async (site) => {
  const stream = await site.subscribe("match=a");
  const token = bearer(await site.token({ publish: ["a"] }));
  const head = site.head("POST", "", { ...token, "Content-Type": FORM, "Content-Length": 100 });
  const link = await site.socket(`${head}topic=a&data=half`);
  await site.publish({ topic: "a", data: "1" });
  await link.close();
  await site.publish({ topic: "a", data: "2" });
  deepEqual(await stream.data(2), ["1", "2"]);
});
