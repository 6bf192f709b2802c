import type { PatternCompiler } from "../patterns/mod.ts";
import type { Access } from "./access.ts";
import type { AuthOptions } from "./auth_options.ts";
import type { Role } from "./grants.ts";
import { TokenError } from "./token_error.ts";

/** Limits of a {@linkcode TokenVerifier}. */
export interface VerifierOptions {
  /** Matchers in a 1.0 token. @default {100} */
  maxMatchers?: number;
  /** Selectors in each list of a 0.x token. @default {1000} */
  maxLegacyMatchers?: number;
}

/** Turns tokens into {@linkcode Access}. It holds no timer or socket, so it needs no closing. */
export class TokenVerifier {
  /** The oldest protocol version accepted, given or implied; `undefined` is strict 1.0. */
  readonly compatibility: 7 | 8 | undefined;

  /** Checks every key. Throws a `TypeError` that names the faulty one and shows no secret. */
  constructor(auth: AuthOptions, _patterns: PatternCompiler, _options: VerifierOptions = {}) {
    this.compatibility = auth.compatibility ?? (auth.publisher || auth.subscriber ? 8 : undefined);
  }

  /** Whether any key verifies the role's tokens. */
  hasKey(_role: Role): boolean {
    return false;
  }

  /**
   * Verifies a token for the hub whose resource identifier is `audience` and whose URL is `base`.
   * A token seen before is answered at once. Never throws; rejects with a {@linkcode TokenError}.
   */
  verify(
    _token: string,
    _role: Role,
    audience: string,
    _base: string = audience,
  ): Access | Promise<Access> {
    return Promise.reject(new TokenError("no_key", "Tokens are not ready"));
  }
}
