/** The `type` of Mercure's entries in a token's `authorization_details`. */
export const AUTHORIZATION_DETAIL_TYPE = "https://mercure.rocks/authorization-detail";

/** A version of the Mercure protocol. */
export type Dialect = "1.0" | "0.x";

/** What a client presents a token as. Each role has its own keys. */
export type Role = "publisher" | "subscriber";

/**
 * Selects topics. A string is that very topic (in a 0.x token, a URI template too), and `*` is every
 * topic.
 */
export type TopicMatcher = string | {
  /** The topic or pattern. */
  match: string;
  /** The language of `match`; `exact` by default. No 1.0 token can hold a `uritemplate`. */
  matchType?: "exact" | "urlpattern" | "uritemplate";
};

/** What a client may do. */
export interface Grants {
  /** The topics that it may publish on. */
  publish?: readonly TopicMatcher[];
  /** The topics whose private updates it may receive. */
  subscribe?: readonly TopicMatcher[];
  /** A JSON object that its subscriptions show to whoever may watch them. */
  payload?: Record<string, unknown>;
  /** Who the client is: a token's `sub`. */
  subject?: string;
  /** When the grants end, and the hub closes the client's streams. */
  expiresAt?: Date;
}
