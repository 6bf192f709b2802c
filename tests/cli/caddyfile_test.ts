import { deepStrictEqual, ok, strictEqual } from "node:assert/strict";
import * as fc from "fast-check";
import { parseCaddyfile } from "../../cli/config/caddyfile.ts";
import { KEY, load, mercure, refuses } from "./_config.ts";

function plain({ words, block }) {
  const texts = words.map(({ text }) => text);
  return block ? [...texts, block.map(plain)] : texts;
}

const parse = (text, env = {}) => parseCaddyfile(text, "Caddyfile", (name) => env[name]).map(plain);

Deno.test("a Caddyfile's words split at blanks, and quotes and backticks join them", () => {
  deepStrictEqual(parse(`a  b\tc "d e" \`{"f": 1}\` "" g"h`), [
    ["a", "b", "c", "d e", '{"f": 1}', "", 'g"h'],
  ]);
  deepStrictEqual(parse(String.raw`a "\"b\"" "c\n" "d\\" e\f`), [[
    "a",
    '"b"',
    "c\\n",
    "d\\\\",
    "e\\f",
  ]]);
  deepStrictEqual(parse(`a "one\n\ttwo" b\nc "{"`), [["a", "one\n\ttwo", "b"], ["c", "{"]]);
  deepStrictEqual(parse("a b \\\n  c\nd"), [["a", "b", "c"], ["d"]]);
});

Deno.test("a comment starts only where a word could", () => {
  deepStrictEqual(parse(`# "one\na b#c "#d" # e {\n#f`), [["a", "b#c", "#d"]]);
});

Deno.test("a heredoc loses its marker's indent and its last line end", () => {
  deepStrictEqual(parse("a <<END\n    one {\n\n      # two\n    END b\nc"), [
    ["a", "one {\n\n  # two", "b"],
    ["c"],
  ]);
  deepStrictEqual(parse("a <<X\nXY\n\nX\nb \\<<X\nc << d"), [["a", "XY\n"], ["b", "<<X"], [
    "c",
    "<<",
    "d",
  ]]);
});

Deno.test("{$NAME} may give part of a word, several words or whole lines", () => {
  const env = { PART: "x", WORDS: "y z", LINES: "b {\r\n c\r\n}", EMPTY: "", LOOP: "{$PART}" };
  deepStrictEqual(parse("a p{$PART}q {$WORDS} {$UNSET} {$LOOP}\n{$LINES}", env), [
    ["a", "pxq", "y", "z", "{$PART}"],
    ["b", [["c"]]],
  ]);
  deepStrictEqual(parse("a {$UNSET:http://h:80} {$PART:no} {$EMPTY:no}", env), [[
    "a",
    "http://h:80",
    "x",
  ]]);
});

Deno.test("a snippet takes arguments, ranges of them and blocks", () => {
  const snippet = "(s) {\n a <{args[0]}> {args.1}\n b {args[1:]}\n c {args[:1]} {args[:]}\n}\n";
  deepStrictEqual(parse(`${snippet}import s 1 "2 2" 3`), [
    ["a", "<1>", "2 2"],
    ["b", "2 2", "3"],
    ["c", "1", "1", "2 2", "3"],
  ]);
  deepStrictEqual(parse("(s) {\n a {\n {block}\n }\n}\nimport s {\n b 1\n}"), [["a", [[
    "b",
    "1",
  ]]]]);
  deepStrictEqual(
    parse("(s) {\n {blocks.x}\n {blocks.y}\n {blocks.z}\n}\nimport s {\n x {\n a\n }\n y b 1\n}"),
    [["a"], ["b", "1"]],
  );
});

Deno.test("import reads files and globs, relative to the file that it is in", () => {
  const { hub } = load(mercure("import conf/*\nimport none/*"), {}, {
    "conf/a": "heartbeat 1s\nimport ../more/c 3s",
    "conf/b": "heartbeat 2s",
    "conf/.hidden": "not a directive",
    "more/c": "write_timeout {args[0]}",
  });
  deepStrictEqual([hub.heartbeatInterval, hub.writeTimeout], [2000, 3000]);
  refuses(
    () => load(mercure("import a"), {}, { a: "\nheartbeat" }),
    /^a:2: heartbeat lacks a value/,
  );
  refuses(() => load(mercure("import a")), /^Caddyfile:3: cannot read a: there is no such file/);
});

Deno.test("a syntax error names its line and its fix", () => {
  for (
    const [text, pattern] of [
      [`a\nb "${KEY}\nc`, /^Caddyfile:2: this quote is never closed/],
      [`a "1\n2"\nb \`${KEY}`, /^Caddyfile:3: this quote is never closed: add a `/],
      ["a {\n b {\n }", /^Caddyfile:1: this \{ is never closed/],
      ["a {\n}\n}", /^Caddyfile:3: this \} closes nothing/],
      ["a {\n b\n {\n }\n}", /^Caddyfile:3: move this \{ to the end of the line before/],
      ["a { b }", /^Caddyfile:1: a \{ must end its line/],
      ["a{\n}", /^Caddyfile:1: put a space before the \{/],
      [`a <<X\n${KEY}`, /^Caddyfile:1: this heredoc never ends/],
      [`a <<X\n${KEY}\n  X`, /^Caddyfile:1: indent each line/],
      ["a <<(\n(", /^Caddyfile:1: a heredoc's marker/],
      ["(s) {\n a {args[1]}\n}\nimport s 1", /^Caddyfile:2: \{args\[1\]\} has no value/],
      ["(s) {\n}\n(s) {\n}", /^Caddyfile:3: rename this second snippet/],
      ["import", /^Caddyfile:1: write "import SNIPPET"/],
    ]
  ) refuses(() => parse(text), pattern);
});

Deno.test("line numbers are the file's own, however many lines a variable adds", () => {
  const env = { EXTRA: "recover\nsubscriptions\nrecover", BAD: "recover\nrecovr" };
  refuses(() => load(mercure("{$EXTRA}\nnope"), env), /^Caddyfile:4: unknown directive "nope"/);
  refuses(
    () => load(mercure("{$EXTRA}\n{$BAD}"), env),
    /^Caddyfile:4 \(BAD, line 2\): unknown directive "recovr" in mercure: did you mean "recover"\?/,
  );
});

Deno.test("depth, imports and size have limits", () => {
  const nested = (depth) => "a {\n".repeat(depth) + "}\n".repeat(depth);
  strictEqual(parse(nested(32)).length, 1);
  refuses(() => parse(nested(33)), /^Caddyfile:33: blocks may nest 32 deep/);
  refuses(() => parse("(s) {\n import s\n}\nimport s"), /does this import itself/);
  const tower = (line) =>
    Array.from({ length: 15 }, (_, n) => `(s${n + 1}) {\n${line(`import s${n}`)}}\n`).join("") +
    "(s0) {\n a\n}\nimport s15 x {\n b\n}";
  for (
    const line of [
      (next) => `${next}\n`.repeat(9),
      (next) => `${next} ${"{args[0]}".repeat(9)}\n`,
      (next) => `${next}${" {args[:]}".repeat(9)}\n`,
      (next) => `${next} {\n${"{block}\n".repeat(9)}}\n`,
    ]
  ) refuses(() => parse(tower(line)), /grows past/);
  const padded = (size) => mercure().padEnd(size, "#");
  ok(load(padded(1024 * 1024)).hub.anonymous);
  refuses(() => load(padded(1024 * 1024 + 1)), /larger than 1 MiB/);
});

Deno.test("a Caddyfile reads the same however it was saved", () => {
  const clean = mercure('# Clé d’été\nsubscriber_jwt "clé\nprivée"\npublisher_jwt <<K\n  é\n  K');
  const { hub } = load(clean);
  deepStrictEqual([hub.subscriber.key, hub.publisher.key], ["clé\nprivée", "é"]);
  for (
    const saved of [
      clean.replaceAll("\n", "\r\n"),
      clean.replaceAll("\n", "\r"),
      `\ufeff${clean}`,
      clean.replaceAll("  ", "\t"),
      clean.replaceAll("{\n", "{ \t\n\n"),
      clean.replaceAll(" {", "\u00a0{"),
      clean.trim(),
    ]
  ) deepStrictEqual(load(saved).hub, hub);
  const bytes = (...map) => Uint8Array.from([...clean].flatMap((c) => [c.charCodeAt(0), ...map]));
  refuses(() => load(bytes()), /not UTF-8; save it as UTF-8/);
  refuses(() => load(bytes(0)), /not UTF-8; save it as UTF-8/);
});

Deno.test("a damaged Caddyfile gives a configuration or a ConfigError without the key", async () => {
  const text = `(s) {\n heartbeat {args[0]}\n}\n${
    mercure("import s 1s\ntransport local", "respond 404")
  }`;
  const pieces = [
    "",
    " ",
    "\n",
    '"',
    "`",
    "{",
    "}",
    "\n}\n",
    " {\n",
    "#",
    "\\",
    "<<A\n",
    "{$A}",
    ",",
  ];
  const edit = fc.tuple(fc.nat(text.length), fc.nat(6), fc.constantFrom(...pieces));
  await fc.assert(
    fc.property(fc.array(edit, { minLength: 1, maxLength: 3 }), (edits) => {
      const damaged = edits.reduce(
        (t, [at, cut, add]) => t.slice(0, at) + add + t.slice(at + cut),
        text,
      );
      try {
        ok(!load(damaged).warnings.join().includes("s3cr3t"));
      } catch (error) {
        ok(error.name === "ConfigError" && !error.message.includes("s3cr3t"), error.stack);
      }
    }),
    { seed: 1, numRuns: 500 },
  );
});
