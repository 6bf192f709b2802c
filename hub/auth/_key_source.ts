import { compactVerify, errors, type JWK, type JWSHeaderParameters } from "jose";
import { TokenError } from "./token_error.ts";

/** The keys of one issuer for one role. */
export interface KeySource {
  readonly algorithms: readonly string[];
  /** For how many milliseconds a good signature may be remembered. */
  readonly trustFor: number;
  /** Whether one of the keys signed the token, whose `alg` is one of `algorithms`. */
  signed(token: string, header: JWSHeaderParameters): Promise<boolean>;
}

/** Whether a key signed a token. */
export async function isSignedBy(token: string, key: CryptoKey | JWK): Promise<boolean> {
  try {
    await compactVerify(token, key);
    return true;
  } catch (cause) {
    if (cause instanceof errors.JWSSignatureVerificationFailed) return false;
    const code = cause instanceof errors.JOSEError ? "malformed" : "wrong_key";
    throw new TokenError(
      code,
      `The token's signature cannot be checked: ${(cause as Error).message}`,
      { cause },
    );
  }
}
