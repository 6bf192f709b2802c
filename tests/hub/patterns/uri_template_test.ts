import { deepStrictEqual, equal, ok } from "node:assert/strict";
import * as fc from "fast-check";
import { PatternCompiler } from "../../../hub/patterns/mod.ts";
import { matches } from "../../../transport/_internal.ts";

const compiler = new PatternCompiler();
const compile = (pattern) =>
  compiler.compile([{ type: "uritemplate", pattern }], "https://hub.example/")[0];

function selects(pattern, topic) {
  const matcher = compile(pattern);
  const selected = matches(matcher, topic);
  if (selected) ok(topic.startsWith(matcher.prefix ?? ""));
  return selected;
}

// Templates and their expansions in RFC 6570, sections 1.2 and 3.2.
const EXAMPLES = `
  {var} value | {hello} Hello%20World%21 | {half} 50%25 | O{empty}X OX | {x,y} 1024,768
  {x,hello,y} 1024,Hello%20World%21,768 | ?{x,empty} ?1024, | ?{undef,y} ?768 | {var:3} val
  {var:30} value | {list} red,green,blue | {list*} red,green,blue
  {keys} semi,%3B,dot,.,comma,%2C | {keys*} semi=%3B,dot=.,comma=%2C
  {+hello} Hello%20World! | {base}index http%3A%2F%2Fexample.com%2Fhome%2Findex
  {+base}index http://example.com/home/index | {+path}/here /foo/bar/here
  here?ref={+path} here?ref=/foo/bar | up{+path}{var}/here up/foo/barvalue/here
  {+path,x}/here /foo/bar,1024/here | {+path:6}/here /foo/b/here | {+keys*} semi=;,dot=.,comma=,
  {#var} #value | {#hello} #Hello%20World! | foo{#empty} foo# | foo{#undef} foo
  {#path,x}/here #/foo/bar,1024/here | {#path:6}/here #/foo/b/here | {#keys} #semi,;,dot,.,comma,,
  {.who,who} .fred.fred | www{.dom*} www.example.com | X{.empty} X. | X{.undef} X | X{.var:3} X.val
  X{.list} X.red,green,blue | X{.keys*} X.semi=%3B.dot=..comma=%2C
  {/who,dub} /fred/me%2Ftoo | {/var,empty} /value/ | {/var,undef} /value
  {/var,x}/here /value/1024/here | {/var:1,var} /v/value | {/list*} /red/green/blue
  {/list*,path:4} /red/green/blue/%2Ffoo | {/keys*} /semi=%3B/dot=./comma=%2C
  {;half} ;half=50%25 | {;empty} ;empty | {;v,empty,who} ;v=6;empty;who=fred
  {;v,bar,who} ;v=6;who=fred | {;hello:5} ;hello=Hello | {;list} ;list=red,green,blue
  {;list*} ;list=red;list=green;list=blue | {;keys*} ;semi=%3B;dot=.;comma=%2C
  {?who} ?who=fred | {?x,y,empty} ?x=1024&y=768&empty= | {?x,y,undef} ?x=1024&y=768
  {?var:3} ?var=val | {?list*} ?list=red&list=green&list=blue
  {?keys} ?keys=semi,%3B,dot,.,comma,%2C | {?keys*} ?semi=%3B&dot=.&comma=%2C
  ?fixed=yes{&x} ?fixed=yes&x=1024 | {&x,y,empty} &x=1024&y=768&empty= | {&var:3} &var=val
  {&list*} &list=red&list=green&list=blue | {&keys*} &semi=%3B&dot=.&comma=%2C`;

Deno.test("a URI template selects each of its expansions in the RFC", () => {
  for (const example of EXAMPLES.trim().split(/\s*[|\n]\s*/)) {
    const [template, expansion] = example.split(" ");
    ok(selects(template, expansion), example);
  }
});

Deno.test("a URI template does not select what it cannot expand to", () => {
  for (
    const [template, ...topics] of [
      [
        "/books/{id}",
        "/books/1/reviews",
        "/books/1?a",
        "/books/a b",
        "/books/50%",
        "/books/é",
        "/books",
        "x/books/1",
      ],
      ["/a.b/{id}.json", "/aXb/1.json", "/a.b/1Xjson", "/a.b/1/2.json"],
      [
        "/users/1/{?topic}",
        "/users/1/?other=1",
        "/users/1/?topic=1&admin=1",
        "/users/1/x",
        "/users/1/?topic",
      ],
      ["{var:3}", "valu", "a,b", "%C3%A9%C3%A9%C3%A9%C3%A9"],
      ["{/a,b}", "/1/2/3", "1"],
      ["{?a,b}", "&a=1", "?a=1?b=2"],
      ["{+path}", "a b", "a\n"],
      ["a{x}a", "a"],
    ]
  ) for (const topic of topics) equal(selects(template, topic), false, `${template} on ${topic}`);
});

Deno.test("a URI template selects its own text, and `*` selects everything", () => {
  ok(selects("https://example.com/books/{id}", "https://example.com/books/{id}"));
  ok(selects("*", "any thing"));
});

Deno.test("a URI template's accented literal selects both spellings", () => {
  for (const topic of ["/café/1", "/caf%C3%A9/1", "/café/{id}"]) ok(selects("/café/{id}", topic));
});

Deno.test("a broken URI template, or one with no expression, is an exact topic", () => {
  for (
    const pattern of [
      "/a",
      "{",
      "{a",
      "{a}}",
      "{}",
      "{a b}",
      "{=a}",
      "{a:0}",
      "{a:10000}",
      "{a:1*}",
      "{a,}",
      "{a..b}",
      "{{a}}",
      "a b{c}",
      "50%{a}",
      '{"a":1}',
    ]
  ) {
    deepStrictEqual(compile(pattern), { type: "exact", pattern });
  }
});

/** RFC 6570, appendix A, for strings and lists. */
function expand(operator, variables) {
  const first = operator === "+" ? "" : operator;
  const separator = { "": ",", "+": ",", "#": ",", "?": "&" }[operator] ?? operator;
  const encode = (text) =>
    operator === "+" || operator === "#"
      ? encodeURI(text)
      : encodeURIComponent(text).replace(/[!'()*]/g, (char) =>
        `%${char.charCodeAt(0).toString(16)}`);
  const named = (name, text) =>
    !/[;?&]/.test(operator) ? text : text === "" && operator === ";" ? name : `${name}=${text}`;
  const items = variables.flatMap(({ name, modifier, value }) => {
    if (value === null) return [];
    if (modifier === ":2") return named(name, encode([...value[0]].slice(0, 2).join("")));
    if (modifier === "*") return value.map((item) => named(name, encode(item)));
    return named(name, value.map(encode).join(","));
  });
  return items.length > 0 ? first + items.join(separator) : "";
}

Deno.test("a URI template selects whatever it expands to", async () => {
  const text = fc.string({ unit: fc.constantFrom(..."ab./,=&?;#% !é😀"), maxLength: 4 });
  const variable = fc.record({
    name: fc.constantFrom("a", "b.c"),
    modifier: fc.constantFrom("", "", "*", ":2"),
    value: fc.option(fc.array(text, { minLength: 1, maxLength: 3 })),
  });
  const part = fc.record({
    operator: fc.constantFrom("", "", ..."+#./;?&"),
    variables: fc.array(variable, { minLength: 1, maxLength: 2 }),
    literal: fc.constantFrom("", "/", "a", "/a", ".", "%2F", "%A9"),
  });
  await fc.assert(
    fc.property(fc.array(part, { minLength: 1, maxLength: 2 }), (parts) => {
      const template = parts.map(({ operator, variables, literal }) =>
        `{${operator}${variables.map(({ name, modifier }) => name + modifier)}}${literal}`
      ).join("");
      const topic = parts.map(({ operator, variables, literal }) =>
        expand(operator, variables) + literal
      ).join("");
      ok(selects(template, topic), `${template} on ${topic}`);
    }),
    { seed: 1, numRuns: 3000 },
  );
});
