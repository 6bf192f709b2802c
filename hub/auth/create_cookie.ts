import type { Dialect } from "./grants.ts";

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

/** Makes the `Set-Cookie` value that hands a token to a browser, until the token expires. */
export function createCookie(_token: string, _options: CookieOptions = {}): string {
  throw new Error("Cookies are not ready");
}
