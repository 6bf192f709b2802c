import { COOKIE_NAME, DEFAULT_PATH } from "../_names.ts";
import { quote } from "../_quote.ts";
import { decodeToken } from "./_decode_token.ts";
import { dialectOf } from "./_read_grants.ts";
import type { Dialect } from "./grants.ts";

const MAX_COOKIE_SIZE = 4096;

/** The cookie that a hub reads in each dialect, unless it is given another name. */
export const COOKIE_NAMES: Readonly<Record<Dialect, string>> = {
  "1.0": "__Secure-mercure_access_token",
  "0.x": "mercureAuthorization",
};

/** Options for {@linkcode createCookie}. */
export interface CookieOptions {
  /** The cookie's name. By default, the one of the token's dialect. */
  name?: string;
  /** The hub's path. @default {"/.well-known/mercure"} */
  path?: string;
  /** A parent domain of the application and the hub, if their hosts differ. */
  domain?: string;
  /** The `SameSite` attribute. @default {"Strict"} */
  sameSite?: "Strict" | "Lax" | "None";
  /** Turn off only for plain HTTP in development, with a name of your own. @default {true} */
  secure?: boolean;
}

/**
 * Makes the `Set-Cookie` value that hands a token to a browser, until the token expires. Throws a
 * `TypeError` for a cookie that a browser would drop without a word.
 *
 * @example
 * ```ts
 * import { createCookie, createToken } from "@respire/respire/hub";
 * import { ok } from "node:assert/strict";
 *
 * const token = await createToken({ subscribe: ["/inbox/42"] }, {
 *   key: "the secret that the hub has for subscribers",
 *   issuer: "https://app.example",
 *   audience: "https://app.example/.well-known/mercure",
 * });
 * const cookie = createCookie(token);
 * ok(cookie.startsWith(`__Secure-mercure_access_token=${token}; Path=/.well-known/mercure;`));
 * ```
 */
export function createCookie(token: string, options: CookieOptions = {}): string {
  let decoded;
  try {
    decoded = decodeToken(token);
  } catch (cause) {
    throw new TypeError(`Cannot make a cookie: ${(cause as Error).message}`, { cause });
  }
  const { header, claims } = decoded;
  const {
    name = COOKIE_NAMES[dialectOf(header, claims)],
    path = DEFAULT_PATH,
    domain,
    sameSite = "Strict",
    secure = true,
  } = options;
  const check = (valid: boolean, problem: string) => {
    if (!valid) throw new TypeError(`Cannot make a cookie: ${problem}`);
  };
  check(COOKIE_NAME.test(name), `${quote(name)} is not a cookie name`);
  check(/^\/[!-:<-~]*$/.test(path), `${quote(path)} is not a URL's path`);
  check(
    domain === undefined || /^[a-z\d.-]+$/i.test(domain),
    `${quote(domain)} is not a domain name`,
  );
  check(
    /^(?:Strict|Lax|None)$/.test(sameSite),
    `sameSite is Strict, Lax or None, not ${quote(sameSite)}`,
  );
  check(secure || sameSite !== "None", "SameSite=None needs Secure");
  check(
    secure || !/^__(?:Secure|Host)-/i.test(name),
    `the name ${name} needs Secure: choose another, for the hub too`,
  );
  check(
    !/^__Host-/i.test(name) || (path === "/" && !domain),
    `the name ${name} needs the path / and no domain`,
  );
  const size = name.length + token.length;
  check(
    size <= MAX_COOKIE_SIZE,
    `it has ${size} bytes, and browsers keep ${MAX_COOKIE_SIZE}: grant patterns instead of many topics`,
  );

  return [
    `${name}=${token}`,
    `Path=${path}`,
    domain && `Domain=${domain}`,
    // Unlike Expires, Max-Age does not depend on the browser's clock.
    typeof claims.exp === "number" &&
    `Max-Age=${Math.max(0, Math.ceil(claims.exp - Date.now() / 1000))}`,
    secure && "Secure",
    "HttpOnly",
    `SameSite=${sameSite}`,
  ].filter(Boolean).join("; ");
}
