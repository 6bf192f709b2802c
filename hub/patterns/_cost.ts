import type { Matcher } from "../../transport/mod.ts";

/** A matcher, and what its test costs at worst once a topic has its prefix. */
export interface Compiled {
  readonly matcher: Matcher;
  readonly cost: number;
}

/**
 * The most that any one topic can cost against all of the matchers. Two of them both get past their
 * prefixes only if one prefix starts the other, so `/books/…` and `/users/…` do not add up.
 */
export function worstCost(compiled: readonly Compiled[]): number {
  const costly = compiled.filter(({ cost }) => cost > 0);
  let total = 0;
  for (const family of Map.groupBy(costly, ({ matcher }) => matcher.type).values()) {
    const sorted = family
      .map(({ matcher, cost }) => ({ prefix: matcher.prefix ?? "", cost }))
      .sort((a, b) => a.prefix < b.prefix ? -1 : a.prefix === b.prefix ? 0 : 1);
    // Each prefix in the chain starts the next, and its cost includes those before it.
    const chain = [{ prefix: "", cost: 0 }];
    let worst = 0;
    for (const { prefix, cost } of sorted) {
      while (!prefix.startsWith(chain.at(-1)!.prefix)) chain.pop();
      chain.push({ prefix, cost: chain.at(-1)!.cost + cost });
      worst = Math.max(worst, chain.at(-1)!.cost);
    }
    total += worst;
  }
  return total;
}
