/**
 * Selects topics. Without `test` it selects the topic that equals `pattern`, or every topic if the
 * pattern is `*`. Matchers with the same `type`, `pattern` and `canonicalize` must select the same
 * topics: a transport tests only one of them.
 */
export interface Matcher {
  /** The pattern's language, such as `exact` or `urlpattern`. */
  readonly type: string;
  /** The pattern, as the subscriber wrote it. */
  readonly pattern: string;
  /** Whether the pattern selects a topic, which has been through `canonicalize`. Never throws. */
  readonly test?: (topic: string) => boolean;
  /** Text that starts every topic that `test` accepts. Other topics are not tested. */
  readonly prefix?: string;
  /**
   * Gives the form of a topic that `prefix` and `test` see, or `undefined` if it cannot match. It
   * runs once a topic for all matchers that share the function. Never throws.
   */
  readonly canonicalize?: (topic: string) => string | undefined;
}

/** Whether a matcher selects a topic. */
export function matches(matcher: Matcher, topic: string): boolean {
  if (matcher.pattern === "*") return true;
  if (!matcher.test) return matcher.pattern === topic;
  const canonical = matcher.canonicalize ? matcher.canonicalize(topic) : topic;
  return canonical !== undefined && matcher.test(canonical);
}
