import { deepStrictEqual, equal, match, ok, throws } from "node:assert/strict";
import * as fc from "fast-check";
import { PatternCompiler, PatternError } from "../../../hub/patterns/mod.ts";
import { matches } from "../../../transport/_internal.ts";

const BASE = "https://hub.example/.well-known/mercure";
const RUNS = 1500;
const compiler = new PatternCompiler();
const compile = (pattern, base = BASE) =>
  compiler.compile([{ type: "urlpattern", pattern }], base)[0];

/** Also checks the promise that the transport's index relies on. */
function selects(matcher, topic) {
  const selected = matches(matcher, topic);
  if (selected) ok(matcher.canonicalize(topic).startsWith(matcher.prefix));
  return selected;
}

const CASES = [
  ["https://example.com/books/:id", [
    "https://example.com/books/1",
    "https://EXAMPLE.com:443/books/1?a#b",
  ], [
    "https://example.com/books/",
    "https://example.com/Books/1",
    "https://example.com/books/1/x",
    "http://example.com/books/1",
    "https://example.com:8/books/1",
    "/books/1",
  ]],
  ["/users/42/*", ["/users/42/", "https://hub.example/users/42/a/b", "/users/1/../42/a"], [
    "/users/42",
    "/users/420/a",
    "https://other.example/users/42/a",
    "/users/42/../1/a",
    "http://[",
  ]],
  ["/books/:id(\\d+)", ["/books/12"], ["/books/1a", "/books/"]],
  ["/books/:id([^x]+)", ["/books/1?x"], ["/books/x"]],
  ["/books{/:id}?", ["/books", "/books/1"], ["/books/", "/books/1/2"]],
  ["/files/:path+", ["/files/a", "/files/a/b"], ["/files", "/files/a//b"]],
  ["/files/*.png", ["/files/a.png.png", "/files/.png"], ["/files/a.png2"]],
  ["https://*.example.com/*", ["https://a.b.example.com/x"], [
    "https://example.com/",
    "https://evil.test/.example.com/",
  ]],
  ["https://:tenant.example.com/", ["https://a.example.com/"], ["https://a.b.example.com/"]],
  ["(https?)://example.com/a b/:id", ["http://example.com/a%20b/1"], [
    "ws://example.com/a%20b/1",
    "http://example.com/a%20b/1/2",
  ]],
  ["/café/*", ["/caf%C3%A9/1", "/café/1"], ["/cafe/1"]],
  ["https://bücher.example/*", ["https://xn--bcher-kva.example/1"], ["https://bucher.example/1"]],
  ["/search?q=:term", ["/search?q=a"], ["/search", "/search?q="]],
  ["/a(\\bb)", [], ["/ab"]],
  ["/:a((?<n>x)y)", ["/xy"], ["/xyxy"]],
  ["/:a(x|y)+", ["/x/y"], ["/xy"]],
  ["subscriptions/:id", ["/.well-known/subscriptions/1", "subscriptions/1"], ["/subscriptions/1"]],
];

for (const [pattern, selected, others] of CASES) {
  Deno.test(`the URL pattern ${pattern} selects what the standard says`, () => {
    const matcher = compile(pattern);
    const native = new URLPattern(pattern, BASE);
    for (const topic of [...selected, ...others]) {
      equal(selects(matcher, topic), selected.includes(topic), topic);
      equal(native.test(topic, BASE), selected.includes(topic), `native: ${topic}`);
    }
  });
}

const joined = (parts, maxLength) =>
  fc.array(fc.constantFrom(...parts), { maxLength }).map((list) => list.join(""));
const concat = (...parts) => fc.tuple(...parts).map((list) => list.join(""));

async function agreeWithNative(patterns, topics, seed) {
  let selected = 0;
  await fc.assert(
    fc.property(
      patterns,
      fc.array(topics, { minLength: 40, maxLength: 40 }),
      (template, topics) => {
        let count = 0;
        const pattern = template.replaceAll(":N", () => `:n${count++}`);
        let native;
        try {
          native = new URLPattern(pattern, BASE);
        } catch {
          return throws(() => compile(pattern), PatternError);
        }
        if (pattern === "*") return;
        const matcher = compile(pattern);
        for (
          const topic of [...topics, pattern.replace(/:n\d+|\*/g, "a").replace(/[{}?+\\]/g, "")]
        ) {
          const expected = native.test(topic, BASE);
          equal(selects(matcher, topic), expected, `${pattern} on ${topic}`);
          if (expected) selected++;
        }
      },
    ),
    { seed, numRuns: RUNS },
  );
  ok(selected > RUNS / 5, `only ${selected} topics were selected`);
}

Deno.test("URL patterns agree with native URLPattern on paths", async () => {
  const parts = [
    "/",
    "/",
    "a",
    "b",
    ".",
    "-",
    "*",
    ":N",
    "/:N",
    "?",
    "+",
    "{",
    "}",
    "{/a}",
    "{*}",
    "{:N}",
    "\\/",
    "{-:N.}",
    "(\\d+)",
    "(a|b1)",
    "([^a]*)",
    "(.*)",
    "(^/a)",
    "(a$)",
    "\\:",
    "\\(",
    "é",
    "%2e",
    "#",
    ")",
    "(",
  ];
  await agreeWithNative(
    concat(fc.constantFrom("/", "/", ""), joined(parts, 6)),
    concat(fc.constant("/"), joined(["/", "a", "a", "b", "1", ".", "-", "é", "?", "#", ":"], 5)),
    1,
  );
});

Deno.test("URL patterns agree with native URLPattern on whole URLs", async () => {
  const one = fc.constantFrom;
  await agreeWithNative(
    concat(
      one(
        "https://",
        "http{s}?://",
        "*://",
        ":N://",
        "(https|app)://",
        "(app|x)://",
        "app://",
        "app\\:",
        "HTTP://",
      ),
      one("", "", "", "u@", ":N\\:p@"),
      one(
        "a.test",
        "*.test",
        ":N.test",
        "{*.}?a.test",
        "A.TEST",
        "*",
        "(a|b).test",
        "[\\:\\:1]",
        "",
      ),
      one("", "", ":443", ":8", ":*", ":(\\d)"),
      joined(["/", "/a", "/*", "/:N", "/:N?", "/:N*", "/a b", "/.."], 2),
      one("", "", "\\?q=:N", "\\?*", "\\?"),
      one("", "", "#h", "#:N"),
    ),
    concat(
      one("https://", "https://", "http://", "app://", "app:"),
      one("", "", "", "u@", "u:p@"),
      one("a.test", "a.test", "b.a.test", "[::1]"),
      one("", "", ":443", ":8"),
      joined(["/", "/a", "/a b"], 2),
      one("", "", "?q=1"),
      one("", "", "#h"),
    ),
    2,
  );
});

Deno.test("URL patterns that are a literal and a wildcard agree with native URLPattern", async () => {
  const origins = fc.constantFrom(
    "",
    "",
    "https://a.test",
    "https://a.test:443",
    "http://a.test:80",
    "http://a.test:443",
    "https://xn--a.test",
    "https://0x1",
    "https://hub.example",
  );
  const path = concat(
    fc.constant("/"),
    joined(["/", "a", "B", ".", "..", "@", "~", "=", "%2e", "%"], 4),
  );
  await agreeWithNative(
    concat(origins, path, fc.constantFrom("/*", "/*", "*")),
    concat(origins, path),
    3,
  );
});

Deno.test("URL patterns on one base share canonicalize, and have their literal start as prefix", () => {
  const matchers = ["/users/1/*", "/users/1/:id", "https://hub.example/users/1/(\\d+)"].map((
    text,
  ) => compile(text));
  equal(new Set(matchers.map((matcher) => matcher.canonicalize)).size, 1);
  deepStrictEqual(
    new Set(matchers.map((matcher) => matcher.prefix)),
    new Set(["https\nhub.example\n\n/users/1/"]),
  );
  const elsewhere = compile("/users/1/:id", "http://localhost:3000/hub");
  ok(selects(elsewhere, "http://localhost:3000/users/1/a"));
  ok(!selects(elsewhere, "https://hub.example/users/1/a"));
});

Deno.test("native URLPattern never sees a user's regular expression, and never matches", () => {
  const Native = URLPattern;
  const seen = [];
  globalThis.URLPattern = class extends Native {
    constructor(pattern, base) {
      super(pattern, base);
      seen.push(pattern);
      this.test = this.exec = undefined;
    }
  };
  try {
    ok(selects(compile("(http[s]?)://(z+).test/:id(z{2})"), "https://z.test/zz"));
  } finally {
    globalThis.URLPattern = Native;
  }
  deepStrictEqual(seen, ["(0)://(1).test/:id(2)", "(0|.*)://(1).test/:id(2)"]);
});

Deno.test("URL patterns that make a backtracking engine hang are answered", () => {
  for (const pattern of ["/*a*a*a*a*a*a*a*a*b", "/((?:a+)+b)", "/{:x}+{:y}+b"]) {
    equal(selects(compile(pattern), `/${"a".repeat(4095)}`), false);
    equal(selects(compile(pattern), `/${"a".repeat(4094)}b`), true);
  }
});

Deno.test("a bad URL pattern is refused with its cause", () => {
  for (
    const [pattern, cause] of [
      ["/a/(b", /parenthesis is not closed/],
      ["/a/{b", /not a URL pattern/],
      ["/:a/:a", /not a URL pattern/],
      ["/()", /empty/],
      ["/(a(b))", /has a group that does not/],
      ["/([b-a])", /malformed \(range out of order/],
      ["/([(?:])a|b[)])", /malformed|has a group|not closed/],
      ["/((?=a)a)", /lookaround/],
      ["/((?<x>a)\\k<x>)", /backreference/],
      ["/((?i:a))", /sets a flag/],
      [`/(${"\\p{L}".repeat(9)})`, /more than 8 Unicode properties/],
      ["/(a{1000})", /too complex/],
      ["/((?:(?:a{9}){9}){9})", /too complex/],
      [`/(${"a".repeat(513)})`, /more than 512 characters/],
      [`/${"*a".repeat(65)}`, /more than 64 wildcards/],
    ]
  ) {
    throws(() => compile(pattern), (error) => {
      ok(error instanceof PatternError);
      match(error.message, cause);
      return true;
    }, pattern);
  }
});
