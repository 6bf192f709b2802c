import type { Compiled } from "./_cost.ts";
import { parseUrlPattern } from "./_parse_url_pattern.ts";
import { ANYTHING, compilePieces, splitPrefix } from "./_pieces.ts";
import type { Tester } from "./_regexp.ts";
import { canonicalOrigin, type UrlBase } from "./_url_base.ts";

/** An optional origin, then a path that canonicalizing would leave alone, then `*`. */
const PLAIN =
  /^(https?:\/\/(?:[a-z\d-]+\.)*[a-z][a-z\d-]*(?::[1-9]\d{0,3})?)?(\/(?![/.])(?:[\w~@,=-]|\.|\/(?![/.]))*)\*$/;

/**
 * Compiles a pattern such as `/users/42/*`, of which applications have one for each user, in a
 * hundredth of the time that native `URLPattern` takes. Returns `undefined` for any other.
 */
export function compilePlainUrlPattern(pattern: string, base: UrlBase): Compiled | undefined {
  const plain = PLAIN.exec(pattern);
  if (!plain) return undefined;
  const url = plain[1] === undefined ? undefined : URL.parse(plain[1]);
  const origin = url === undefined ? base.origin : url && canonicalOrigin(url);
  // `join` makes one flat string, where `+` would keep both halves.
  return origin ? byPrefix(pattern, [origin, plain[2]].join(""), base) : undefined;
}

/** Compiles any URL pattern. Throws if it is malformed or too complex. */
export function compileUrlPattern(pattern: string, base: UrlBase): Compiled {
  let prefix = "";
  /** Whether every component so far is literal, and so a part of the prefix. */
  let literal = true;
  const checks: (Tester & { line: number })[] = [];
  for (const [line, pieces] of parseUrlPattern(pattern, base.href).entries()) {
    const [start, rest] = splitPrefix(pieces);
    const open = rest.length === 1 && rest[0] === ANYTHING;
    const settled = literal ? open || rest.length === 0 : open && start === "";
    if (!settled) checks.push({ line, ...compilePieces([start, ...rest]) });
    if (literal) prefix += rest.length === 0 ? `${start}\n` : start;
    literal &&= rest.length === 0;
  }
  if (checks.length === 0) return byPrefix(pattern, prefix, base);
  const test = (canonical: string) => {
    if (!canonical.startsWith(prefix)) return false;
    const lines = linesOf(canonical);
    return checks.every(({ line, test }) => test(lines[line]));
  };
  return {
    matcher: { type: "urlpattern", pattern, prefix, test, canonicalize: base.canonicalize },
    cost: checks.reduce((sum, { cost }) => sum + cost, 0),
  };
}

function byPrefix(pattern: string, prefix: string, { canonicalize }: UrlBase): Compiled {
  const test = (canonical: string) => canonical.startsWith(prefix);
  return { matcher: { type: "urlpattern", pattern, prefix, test, canonicalize }, cost: 0 };
}

/** Many patterns are tested in a row on the same topic. */
let last = { canonical: "", lines: [""] };

function linesOf(canonical: string): string[] {
  if (canonical !== last.canonical) last = { canonical, lines: canonical.split("\n") };
  return last.lines;
}
