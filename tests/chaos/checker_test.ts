import { deepStrictEqual } from "node:assert/strict";
import { check } from "./checker.ts";

/** Publishers p and q send p1, q1, p2, q2, p3 at times 1 to 5. q2 is private, for ann. */
function kindsFor(seenByAnn, seenByBob = "p1 q1 p2 p3", firstLossAt = 0) {
  const updates = ["p1", "q1", "p2", "q2", "p3"].map((key, i) => ({
    ...{ key, id: key, publisher: key[0], topic: "t", sentAt: i + 1 },
    audience: key === "q2" ? "ann" : undefined,
  }));
  const toItem = (word) =>
    word[0] === "@" ? { gapAt: Number(word.slice(1)) } : { key: word, id: word };
  const subscribers = Object.entries({ ann: seenByAnn, bob: seenByBob })
    .map(([user, seen]) => ({ name: user, user, topic: "t", items: seen.split(" ").map(toItem) }));
  return [...new Set(check({ updates, subscribers, firstLossAt }).map((breach) => breach.kind))];
}

const cases = [
  ["a whole history", [], "p1 q1 p2 q2 p3"],
  ["a loss behind a gap", [], "p1 q1 @4.5 p3"],
  ["a repeat across a gap", [], "p1 q1 p2 @9 p2 q2 p3"],
  ["a loss", ["loss"], "p1 q1 q2 p3"],
  ["a loss at the end", ["loss"], "p1 q1 p2 q2"],
  ["a loss after the last gap", ["loss"], "p1 @1.5 q1 p2 q2"],
  ["a loss whose gap stands elsewhere", ["loss"], "p1 q1 q2 p3 @9"],
  ["a loss at the start, with a later gap", ["loss"], "q1 p2 @9 q2 p3"],
  ["a duplicate", ["duplicate", "order"], "p1 q1 p2 p2 q2 p3"],
  ["a swap between publishers", ["order"], "q1 p1 p2 q2 p3"],
  ["a swap that all subscribers share", ["loss", "order"], "p2 p1 q1 q2 p3", "p2 p1 q1 p3"],
  ["a leak", ["leak"], "p1 q1 p2 q2 p3", "p1 q1 p2 q2 p3"],
  ["an update that nobody sent", ["stray"], "p1 q1 p2 q2 p3 x"],
  ["a gap when only links failed", ["false gap"], "p1 q1 @3 p2 q2 p3", undefined, 10],
];
for (const [name, kinds, ...history] of cases) {
  Deno.test(`check ${kinds.length > 0 ? "fails" : "passes"} ${name}`, () => {
    deepStrictEqual(kindsFor(...history), kinds);
  });
}
