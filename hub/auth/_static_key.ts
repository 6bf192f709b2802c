import type { JWK } from "jose";
import { namesOf } from "./_algorithms.ts";
import { isSignedBy, type KeySource } from "./_key_source.ts";
import { readKey } from "./_read_key.ts";
import type { StaticKeyOptions } from "./auth_options.ts";

/** One configured key. */
export class StaticKey implements KeySource {
  readonly algorithms: readonly string[];
  readonly trustFor = Infinity;
  readonly #key: Uint8Array<ArrayBuffer> | JWK;
  /** jose remembers what it imports from a JWK, but would import a secret for every token. */
  #secret: Promise<CryptoKey> | undefined;

  constructor({ key, algorithm = "HS256" }: StaticKeyOptions) {
    this.#key = readKey(key, algorithm, "verify");
    this.algorithms = namesOf(algorithm);
  }

  async signed(token: string): Promise<boolean> {
    if (!(this.#key instanceof Uint8Array)) return isSignedBy(token, this.#key);
    const hash = `SHA-${this.algorithms[0].slice(2)}`;
    this.#secret ??= crypto.subtle.importKey("raw", this.#key, { name: "HMAC", hash }, false, [
      "verify",
    ]);
    return isSignedBy(token, await this.#secret);
  }
}
