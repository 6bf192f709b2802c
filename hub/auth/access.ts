import type { Matcher } from "../../transport/matcher.ts";
import type { Pattern, PatternCompiler } from "../patterns/mod.ts";
import type { Dialect, Grants, TopicMatcher } from "./grants.ts";

/** What a token or an application lets a client do. Requests with the same token share one. */
export interface Access {
  readonly publish: readonly Matcher[];
  readonly subscribe: readonly Matcher[];
  /** The payload for the subscription with this pattern, or `undefined`. */
  payload(pattern: string): unknown;
  /** When access ends, in milliseconds since the epoch; `undefined` is never. */
  readonly expiresAt: number | undefined;
  readonly subject: string | undefined;
  /** The dialect of the token, which may differ from the request's. */
  readonly dialect: Dialect;
}

/** Compiles an application's grants, with the hub's URL as base. Rejects with a `PatternError`. */
export async function accessFromGrants(
  grants: Grants,
  patterns: PatternCompiler,
  base: string,
): Promise<Access> {
  return {
    publish: await patterns.compile((grants.publish ?? []).map(toPattern), base),
    subscribe: await patterns.compile((grants.subscribe ?? []).map(toPattern), base),
    payload: () => grants.payload,
    expiresAt: grants.expiresAt?.getTime(),
    subject: grants.subject,
    dialect: "1.0",
  };
}

function toPattern(topic: TopicMatcher): Pattern {
  if (typeof topic === "string") return { type: "exact", pattern: topic };
  return { type: topic.matchType ?? "exact", pattern: topic.match };
}
