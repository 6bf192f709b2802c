import type { MatchBudget } from "./_match_budget.ts";
import type { Pacer } from "./_pacer.ts";
import { type Matcher, matches } from "./matcher.ts";
import type { Update } from "./update.ts";

/**
 * Which updates one subscription gets. An update may have many long topics and a pattern may be
 * costly, so a test gives `undefined` when its time is up.
 */
export class Selection {
  readonly matchers: readonly Matcher[];
  readonly grants: readonly Matcher[];
  /** The step at which a paused `selects` goes on: the grants on each topic, then the matchers. */
  #pausedAt: number | undefined;

  constructor(matchers: readonly Matcher[], grants: readonly Matcher[] = []) {
    this.matchers = [...matchers];
    this.grants = [...grants];
  }

  /** Whether the grants allow an update that is known to match. */
  mayRead(update: Update, budget: MatchBudget): boolean | undefined {
    if (!update.private) return true;
    for (const topic of update.topics) {
      for (const grant of this.grants) {
        if (!grant.test) {
          if (matches(grant, topic)) return true;
        } else if (budget.spent) return undefined;
        else if (budget.test((topic) => matches(grant, topic), topic)) return true;
      }
    }
    return false;
  }

  /** The whole test. After a pause, call it again with the same update, or `forget` that one. */
  selects({ topics, private: isPrivate }: Update, pacer: Pacer): boolean | undefined {
    const count = topics.length;
    const first = this.#pausedAt ?? (isPrivate ? 0 : count);
    this.forget();
    for (let step = first; step < 2 * count; step++) {
      if (step > first && pacer.spent) return void (this.#pausedAt = step);
      const granting = step < count;
      const topic = topics[step % count];
      if ((granting ? this.grants : this.matchers).some((one) => matches(one, topic))) {
        if (!granting) return true;
        step = count - 1;
      } else if (step === count - 1) break;
    }
    return false;
  }

  forget(): void {
    this.#pausedAt = undefined;
  }
}
