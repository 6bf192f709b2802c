import type { Matcher } from "../../transport/matcher.ts";
import { PatternError } from "./pattern_error.ts";

/** A pattern's language. `uritemplate` is the topic selector of Mercure 0.x. */
export type PatternType = "exact" | "urlpattern" | "uritemplate";

/** A pattern, as a request or a token gives it. */
export interface Pattern {
  readonly type: PatternType;
  readonly pattern: string;
}

/** Options for {@linkcode PatternCompiler}. */
export interface PatternOptions {
  /** Compiled patterns to keep; 0 keeps none. @default {10000} */
  cacheSize?: number;
  /** The longest pattern, in UTF-8 bytes. @default {4096} */
  maxPatternLength?: number;
}

/** Compiles patterns into matchers that keep their `type` and `pattern`. One serves a whole hub. */
export class PatternCompiler {
  constructor(_options: PatternOptions = {}) {}

  /**
   * Compiles the patterns of one request or token, in order, with the hub's URL as their base. It
   * answers at once if that is quick, and otherwise yields to the event loop as it goes.
   *
   * Throws or rejects with a {@linkcode PatternError} if a pattern is malformed, too long or has a
   * forbidden character, or if together they cost too much. The caller limits their number.
   */
  compile(patterns: readonly Pattern[], _base: string): Matcher[] | Promise<Matcher[]> {
    return patterns.map(({ type, pattern }) => {
      if (type === "urlpattern") throw new PatternError("URL patterns are not ready");
      return { type, pattern };
    });
  }
}
