import { DEFAULT_PATH } from "../../hub/_internal.ts";
import { type Access, type Role, TokenError, TokenVerifier } from "../../hub/auth/mod.ts";
import { PatternCompiler } from "../../hub/patterns/mod.ts";
import type { Config } from "../config/config.ts";
import { originOf } from "../config/listeners.ts";

/** The hub as its tokens see it. */
export interface Target {
  verifier: TokenVerifier;
  audience: string;
  base: string;
  /** Set if the hub takes its audience from each request, so that this one is a guess. */
  guess?: string;
  /** Whether a request to this URL would make it the audience. */
  servesAt(url: string): boolean;
}

export function targetOf({ hub, site }: Config, flag: string | undefined): Target {
  const { maxMatchers, maxPatternLength, path = DEFAULT_PATH } = hub;
  const patterns = new PatternCompiler({ maxPatternLength });
  const verifier = new TokenVerifier(hub, patterns, {
    maxMatchers,
    maxLegacyMatchers: maxMatchers,
  });
  const url = URL.parse(path, hub.publicUrls?.[0] ?? originOf(site))?.href ??
    `https://localhost${path}`;
  const audience = flag ?? hub.resourceIdentifier ?? url;
  const known = flag ?? hub.resourceIdentifier ?? hub.publicUrls ?? verifier.compatibility;
  return {
    verifier,
    audience,
    base: /^https?:/.test(audience) && URL.canParse(audience) ? audience : url,
    servesAt(text) {
      const origin = URL.parse(text)?.origin;
      if ((flag ?? hub.resourceIdentifier) || !/^https?:/.test(text)) return false;
      const isPublic = hub.publicUrls?.some((url) => URL.parse(url)?.origin === origin) ?? true;
      return isPublic && text === origin + path;
    },
    guess: known
      ? undefined
      : `The hub's URL is taken to be ${url}. If clients use another, give it with --audience.`,
  };
}

/** What the hub would grant the token, or why it would refuse it. */
export async function verify(
  { verifier, audience, base }: Target,
  token: string,
  role: Role,
): Promise<Access | TokenError> {
  try {
    return await verifier.verify(token, role, audience, base);
  } catch (error) {
    if (error instanceof TokenError) return error;
    throw error;
  }
}
