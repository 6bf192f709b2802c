import type { MatchBudget } from "./_match_budget.ts";
import { attempt, type Matcher } from "./matcher.ts";

/** Bounds the lookups that one topic costs, which are one for each prefix length in use. */
const MAX_PREFIX = 256;

/** Groups of members, each with a matcher in common. A member may be in several. */
export class Found<T> {
  readonly selected: Set<Set<T>> = new Set();
  /** Their pattern might select a topic, but there was no time left to test it. */
  readonly untested: Set<Set<T>> = new Set();
}

interface Pattern<T> {
  readonly test: (topic: string) => boolean;
  readonly members: Set<T>;
}

/** Patterns that see topics in the same form, filed under their literal prefixes. */
class PatternFamily<T> {
  readonly #byPrefix = new Map<string, Map<string, Pattern<T>>>();
  /** How many keys of `#byPrefix` have each length. */
  readonly #lengths = new Map<number, number>();

  get empty(): boolean {
    return this.#byPrefix.size === 0;
  }

  add(matcher: Matcher, member: T): void {
    const prefix = prefixOf(matcher);
    const patterns = this.#byPrefix.getOrInsertComputed(prefix, () => {
      this.#count(prefix.length, 1);
      return new Map();
    });
    patterns.getOrInsertComputed(
      keyOf(matcher),
      () => ({ test: matcher.test!, members: new Set() }),
    )
      .members.add(member);
  }

  delete(matcher: Matcher, member: T): void {
    const prefix = prefixOf(matcher);
    const patterns = this.#byPrefix.get(prefix);
    const members = patterns?.get(keyOf(matcher))?.members;
    if (!patterns || !members?.delete(member) || members.size > 0) return;
    patterns.delete(keyOf(matcher));
    if (patterns.size > 0) return;
    this.#byPrefix.delete(prefix);
    this.#count(prefix.length, -1);
  }

  collect(topic: string, budget: MatchBudget, found: Found<T>): void {
    for (const length of this.#lengths.keys()) {
      const patterns = length <= topic.length && this.#byPrefix.get(topic.slice(0, length));
      if (!patterns) continue;
      for (const { test, members } of patterns.values()) {
        if (budget.spent) found.untested.add(members);
        else if (budget.test(test, topic)) found.selected.add(members);
      }
    }
  }

  #count(length: number, change: number): void {
    const count = (this.#lengths.get(length) ?? 0) + change;
    if (count === 0) this.#lengths.delete(length);
    else this.#lengths.set(length, count);
  }
}

function prefixOf(matcher: Matcher): string {
  return matcher.prefix?.slice(0, MAX_PREFIX) ?? "";
}

function keyOf(matcher: Matcher): string {
  return `${matcher.type} ${matcher.pattern}`;
}

/** Finds who follows a topic, at a cost that does not grow with those who follow other topics. */
export class SubscriptionIndex<T> {
  readonly #exact = new Map<string, Set<T>>();
  readonly #families = new Map<Matcher["canonicalize"], PatternFamily<T>>();

  add(member: T, matchers: readonly Matcher[]): void {
    for (const matcher of matchers) {
      if (!matcher.test) {
        this.#exact.getOrInsertComputed(matcher.pattern, () => new Set()).add(member);
      } else {
        this.#families.getOrInsertComputed(matcher.canonicalize, () => new PatternFamily())
          .add(matcher, member);
      }
    }
  }

  delete(member: T, matchers: readonly Matcher[]): void {
    for (const matcher of matchers) {
      if (!matcher.test) {
        const members = this.#exact.get(matcher.pattern);
        if (members?.delete(member) && members.size === 0) this.#exact.delete(matcher.pattern);
      } else {
        const family = this.#families.get(matcher.canonicalize);
        family?.delete(matcher, member);
        if (family?.empty) this.#families.delete(matcher.canonicalize);
      }
    }
  }

  /** Adds the groups that follow any of the topics. */
  find(topics: readonly string[], budget: MatchBudget, found: Found<T>): void {
    const everything = this.#exact.get("*");
    if (everything) found.selected.add(everything);
    for (const topic of topics) {
      const members = this.#exact.get(topic);
      if (members) found.selected.add(members);
      for (const [canonicalize, family] of this.#families) {
        const canonical = canonicalize ? attempt(canonicalize, topic) : topic;
        if (canonical !== undefined) family.collect(canonical, budget, found);
      }
    }
  }
}
