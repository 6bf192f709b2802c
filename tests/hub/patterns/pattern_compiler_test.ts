import {
  deepStrictEqual,
  equal,
  notStrictEqual,
  ok,
  rejects,
  strictEqual,
  throws,
} from "node:assert/strict";
import {
  BoundedCache,
  findCovering,
  MAX_TOPIC_LENGTH,
  PatternCompiler,
} from "../../../hub/patterns/mod.ts";
import { matches } from "../../../transport/_internal.ts";

const BASE = "https://hub.example/.well-known/mercure";
const list = (type, length, make) => Array.from({ length }, (_, i) => ({ type, pattern: make(i) }));
const one = (type, pattern, compiler = new PatternCompiler()) =>
  compiler.compile([{ type, pattern }], BASE)[0];
const compileAll = async (patterns) => await new PatternCompiler().compile(patterns, BASE);

Deno.test("an exact pattern is compared as it is, and `*` selects all in any type", () => {
  deepStrictEqual(one("exact", "/a/:b{c}"), { type: "exact", pattern: "/a/:b{c}" });
  for (const type of ["exact", "urlpattern", "uritemplate"]) {
    ok(matches(one(type, "*"), "http://["));
  }
  throws(() => one("regexp", "*"), { name: "PatternError", message: /not "regexp"/ });
});

Deno.test("a pattern may have 4,096 bytes and no more", () => {
  for (const type of ["exact", "urlpattern", "uritemplate"]) {
    ok(one(type, "é".repeat(2048)));
    throws(() => one(type, `${"é".repeat(2048)}a`), /longer than 4096 bytes/);
  }
  throws(() => one("exact", "abcd", new PatternCompiler({ maxPatternLength: 3 })), /longer than 3/);
});

Deno.test("a 1.0 pattern may not have control or format characters, which its error escapes", () => {
  for (const char of ["\0", "\n", "\x7f", "\x85", "\u200b", "\u202e", "\ud800"]) {
    for (const type of ["exact", "urlpattern"]) {
      throws(
        () => one(type, `/a${char}`),
        (error) => /control or format/.test(error.message) && !error.message.includes(char),
      );
    }
  }
  ok(matches(one("uritemplate", "a\tb"), "a\tb"));
});

Deno.test("PatternCompiler keeps recent patterns, and no more than its cache holds", () => {
  const compiler = new PatternCompiler({ cacheSize: 10 });
  const [cold, hot] = ["/cold/:id", "/hot/:id"].map((pattern) =>
    one("urlpattern", pattern, compiler)
  );
  for (let i = 0; i < 20; i++) {
    one("urlpattern", `/${i}/:id`, compiler);
    strictEqual(one("urlpattern", "/hot/:id", compiler), hot);
  }
  notStrictEqual(one("urlpattern", "/cold/:id", compiler), cold);
});

Deno.test("BoundedCache holds no more than its capacity in weight", () => {
  const cache = new BoundedCache(100, (_, value) => value);
  for (let i = 0; i < 1000; i++) cache.set(`${i}`, 10);
  cache.set("heavy", 51);
  deepStrictEqual(["heavy", "989", "999"].map((key) => cache.get(key)), [undefined, undefined, 10]);
});

Deno.test("a full request of everyday patterns fits the budget", async () => {
  const uuid = "([0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12})";
  for (
    const patterns of [
      list("urlpattern", 100, (i) => `https://*.example.com/:tenant/books/${i}/*`),
      list("urlpattern", 100, (i) => `/type${i}/:id${uuid}`),
      list("uritemplate", 1000, (i) => `https://example.com/{tenant}/books/${i}/{id}.json`),
      list("uritemplate", 1000, (i) => `https://example.com/users/${i}/{?topic}`),
    ]
  ) {
    deepStrictEqual(
      (await compileAll(patterns)).map(({ type, pattern }) => ({ type, pattern })),
      patterns,
    );
  }
});

Deno.test("costly patterns that one topic could all reach are refused together", async () => {
  const costly = (start) => ({ type: "urlpattern", pattern: `${start}(.*a.{100})` });
  equal((await compileAll([costly("/a/"), costly("/b/")])).length, 2);
  await rejects(compileAll([costly("/a/"), costly("/b/"), costly("/a/c/")]), {
    name: "PatternError",
    message: /too complex together/,
  });
  await rejects(compileAll(list("uritemplate", 1, () => "{a}".repeat(1300))), /too complex/);
});

Deno.test("PatternCompiler lets timers run while it compiles a long list", async () => {
  let ran = false;
  setTimeout(() => ran = true, 0);
  await compileAll(list("urlpattern", 40, (i) => `/${"a".repeat(4000)}/${i}/:id`));
  ok(ran);
});

Deno.test("the longest topic is tested against every pattern, and a longer one is not run on RE2", () => {
  const topic = `/${"a".repeat(MAX_TOPIC_LENGTH - 1)}`;
  ok(matches(one("urlpattern", "/(a+)"), topic));
  ok(!matches(one("urlpattern", "/(a+)"), topic + "a".repeat(MAX_TOPIC_LENGTH)));
  ok(matches(one("urlpattern", "/:id"), topic + "a".repeat(MAX_TOPIC_LENGTH)));
});

Deno.test("findCovering skips a test that is too costly, and goes on", async () => {
  const matchers = await compileAll(
    ["/(a+|b{100})", "*"].map((pattern) => ({ type: "urlpattern", pattern })),
  );
  deepStrictEqual(
    ["/aa", "/(a+|b{100})", "/c", `/${"a".repeat(4000)}`].map((text) =>
      findCovering(matchers, text)
    ),
    [0, 0, 1, 1],
  );
});
