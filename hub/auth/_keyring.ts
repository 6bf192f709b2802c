import { quote } from "../_quote.ts";
import { KeySet } from "./_key_set.ts";
import type { KeySource } from "./_key_source.ts";
import { StaticKey } from "./_static_key.ts";
import type { AuthOptions, KeyOptions } from "./auth_options.ts";
import type { Role } from "./grants.ts";
import { TokenError } from "./token_error.ts";

type RoleKeys = Record<Role, KeySource | undefined>;

/** Every configured key, by issuer and role. */
export class Keyring {
  readonly #issuers = new Map<string, RoleKeys>();
  /** The keys for a token that names no listed issuer. Empty in strict 1.0. */
  readonly #fallback: Partial<RoleKeys> = {};

  constructor(auth: AuthOptions, strict: boolean) {
    for (const issuer of auth.issuers ?? []) {
      const name = quote(issuer.id);
      if (typeof issuer.id !== "string" || issuer.id === "") {
        throw new TypeError(
          `Cannot trust the issuer ${name}: its id must be the iss claim of its tokens`,
        );
      }
      if (this.#issuers.has(issuer.id)) throw new TypeError(`The issuer ${name} is listed twice`);
      if (!issuer.publisher && !issuer.subscriber) {
        throw new TypeError(`The issuer ${name} has neither a publisher key nor a subscriber key`);
      }
      this.#issuers.set(issuer.id, {
        publisher: openKey(issuer.publisher, `publisher key of the issuer ${name}`),
        subscriber: openKey(issuer.subscriber, `subscriber key of the issuer ${name}`),
      });
    }
    if (strict) return;
    const [sole] = this.#issuers.size === 1 ? this.#issuers.values() : [];
    for (const role of ["publisher", "subscriber"] as const) {
      this.#fallback[role] = openKey(auth[role], `${role} key`) ?? sole?.[role];
    }
  }

  has(role: Role): boolean {
    return [this.#fallback, ...this.#issuers.values()].some((keys) => keys[role]);
  }

  /** The keys for a token's `iss`. They are never pooled, so no issuer can sign as another. */
  select(issuer: unknown, role: Role): KeySource {
    const listed = this.#issuers.get(issuer as string);
    const source = (listed ?? this.#fallback)[role];
    if (source) return source;
    if (listed) throw new TokenError("no_key", `The issuer ${quote(issuer)} has no ${role} key`);
    if (!this.has(role)) throw new TokenError("no_key", `The hub has no ${role} key`);
    const trusted = [...this.#issuers.keys()].map(quote).join(", ");
    throw new TokenError(
      "wrong_issuer",
      `Wrong issuer: the token's iss is ${quote(issuer)}, and the hub trusts ${trusted}`,
    );
  }
}

function openKey(options: KeyOptions | undefined, name: string): KeySource | undefined {
  if (options === undefined) return undefined;
  if (typeof options !== "object" || options === null) {
    throw new TypeError(`Cannot use the ${name}: give it as { key } or { jwksUrl }`);
  }
  try {
    return "jwksUrl" in options ? new KeySet(options) : new StaticKey(options);
  } catch (cause) {
    throw new TypeError(`Cannot use the ${name}: ${(cause as Error).message}`, { cause });
  }
}
