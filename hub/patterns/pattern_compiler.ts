import { Buffer } from "node:buffer";
import { setTimeout } from "node:timers/promises";
import type { Matcher } from "../../transport/mod.ts";
import { FORBIDDEN_CHARACTER } from "../_names.ts";
import { quote } from "../_quote.ts";
import { type Compiled, worstCost } from "./_cost.ts";
import { MAX_COST } from "./_limits.ts";
import { compileUriTemplate } from "./_uri_template.ts";
import { createUrlBase, type UrlBase } from "./_url_base.ts";
import { compilePlainUrlPattern, compileUrlPattern } from "./_url_pattern.ts";
import { BoundedCache } from "./bounded_cache.ts";
import { PatternError } from "./pattern_error.ts";

/** How long to compile before others get a turn. */
const SLICE_MS = 4;
/** A hub without `public_urls` takes its base from each request. */
const MAX_BASES = 256;
/** A pattern counts as one cache entry for every so many characters. */
const ENTRY_LENGTH = 256;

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

/** Compiles patterns into matchers. A 0.x selector that is no template comes out as `exact`. */
export class PatternCompiler {
  readonly #maxPatternLength: number;
  readonly #cache: BoundedCache<Compiled>;
  readonly #bases = new BoundedCache<UrlBase>(MAX_BASES);

  constructor({ cacheSize = 10_000, maxPatternLength = 4096 }: PatternOptions = {}) {
    this.#maxPatternLength = maxPatternLength;
    this.#cache = new BoundedCache(cacheSize, (key) => Math.ceil(key.length / ENTRY_LENGTH));
  }

  /**
   * Compiles the patterns of one request or token, in order, with the hub's URL as their base. It
   * answers at once if that is quick, and otherwise yields to the event loop as it goes.
   *
   * Throws or rejects with a {@linkcode PatternError} if a pattern is malformed, too long or has a
   * forbidden character, or if together they cost too much. The caller limits their number.
   */
  compile(patterns: readonly Pattern[], base: string): Matcher[] | Promise<Matcher[]> {
    return this.#compileRest(patterns, base, []);
  }

  #compileRest(
    patterns: readonly Pattern[],
    base: string,
    done: Compiled[],
  ): Matcher[] | Promise<Matcher[]> {
    const deadline = performance.now() + SLICE_MS;
    while (done.length < patterns.length) {
      done.push(this.#compileOne(patterns[done.length], base));
      if (done.length < patterns.length && performance.now() > deadline) {
        return setTimeout(0).then(() => this.#compileRest(patterns, base, done));
      }
    }
    // The plain sum is an upper bound, and nearly always enough.
    if (done.reduce((sum, { cost = 0 }) => sum + cost, 0) > MAX_COST) {
      const cost = worstCost(done);
      if (cost > MAX_COST) {
        throw new PatternError(
          `The patterns are too complex together: they cost ${cost}, and the limit is ${MAX_COST}. ` +
            "Use fewer regular expressions and optional parts, or start each with its own literal text",
        );
      }
    }
    return done;
  }

  #compileOne({ type, pattern }: Pattern, href: string): Compiled {
    if (type !== "exact" && type !== "urlpattern" && type !== "uritemplate") {
      throw new PatternError(
        `A pattern's type is exact, urlpattern or uritemplate, not ${quote(String(type))}`,
      );
    }
    // No character takes more than 3 bytes for each of its UTF-16 units.
    if (
      pattern.length * 3 > this.#maxPatternLength &&
      Buffer.byteLength(pattern) > this.#maxPatternLength
    ) {
      throw refusal(pattern, `it is longer than ${this.#maxPatternLength} bytes`);
    }
    if (type === "uritemplate" ? !pattern.isWellFormed() : FORBIDDEN_CHARACTER.test(pattern)) {
      throw refusal(pattern, "it has a control or format character, or is not valid Unicode");
    }
    if (type === "exact" || pattern === "*") return { type, pattern };
    if (type === "uritemplate") {
      if (!pattern.includes("{")) return { type: "exact", pattern };
      return this.#cached("", pattern, compileUriTemplate);
    }
    const base = this.#bases.get(href) ?? this.#bases.set(href, createUrlBase(href));
    return compilePlainUrlPattern(pattern, base) ??
      this.#cached(href, pattern, (pattern) => compileUrlPattern(pattern, base));
  }

  #cached(scope: string, pattern: string, compile: (pattern: string) => Compiled): Compiled {
    const key = [scope, pattern].join("\n");
    try {
      // The caller's string may be a slice of a whole request, which the cache must not keep alive.
      return this.#cache.get(key) ?? this.#cache.set(key, compile(key.slice(scope.length + 1)));
    } catch (cause) {
      throw refusal(pattern, (cause as Error).message, { cause });
    }
  }
}

function refusal(pattern: string, reason: string, options?: ErrorOptions): PatternError {
  return new PatternError(`Cannot use the pattern ${quote(pattern)}: ${reason}`, options);
}
