import type { Dialect, Grants } from "./grants.ts";

/** How {@linkcode createToken} signs and addresses a token. */
export interface TokenOptions {
  /** An HMAC secret, or a private key in PEM. */
  key: string | Uint8Array;
  /** The signature's algorithm. @default {"HS256"} */
  algorithm?: string;
  /** The `kid` header, by which a hub finds the key in a key set. */
  keyId?: string;
  /** The `iss` claim: an issuer that the hub trusts. Required in 1.0. */
  issuer?: string;
  /** The `aud` claim: the hub's resource identifier, by default its URL. Required in 1.0. */
  audience?: string;
  /** The token's format. @default {"1.0"} */
  dialect?: Dialect;
}

/** Mints a token. It lasts an hour, unless the grants have `expiresAt`. */
export function createToken(_grants: Grants, _options: TokenOptions): Promise<string> {
  return Promise.reject(new Error("Tokens are not ready"));
}
