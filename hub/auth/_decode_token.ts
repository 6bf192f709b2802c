import { base64url } from "jose";
import { quote } from "../_quote.ts";
import { TokenError } from "./token_error.ts";

/** Room for 100 matchers of 4,096 bytes. A token is parsed before its signature is checked. */
const MAX_TOKEN_LENGTH = 640 * 1024;
/** Payloads are serialized again, by a recursive function. */
const MAX_DEPTH = 64;
/** Strings and brackets: ten times what 2,000 selectors need. */
const MAX_ELEMENTS = 20_000;
const COMPACT_JWS = /^([\w-]+)\.([\w-]+)\.[\w-]*$/;
const JSON_STRUCTURE = /("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|[{}[\]]/g;
const utf8 = new TextDecoder("utf-8", { fatal: true });

export type JsonObject = Record<string, unknown>;

/** A token as it reads. Nothing in it is to be trusted before its signature is checked. */
export interface DecodedToken {
  header: JsonObject;
  claims: JsonObject;
  /** The claims as they were written. */
  json: string;
}

/** Splits a JWT into its header and claims. Throws a {@linkcode TokenError}. */
export function decodeToken(token: string): DecodedToken {
  if (token.length > MAX_TOKEN_LENGTH) {
    throw new TokenError(
      "over_limit",
      `The token has ${token.length} characters, and the limit is ${MAX_TOKEN_LENGTH}`,
    );
  }
  const parts = COMPACT_JWS.exec(token);
  if (!parts) {
    throw new TokenError(
      "malformed",
      "The token is not a signed JWT: three base64url parts joined by dots",
    );
  }
  const [header] = decodePart(parts[1], "header");
  const [claims, json] = decodePart(parts[2], "claims set");
  return { header, claims, json };
}

function decodePart(part: string, name: string): [JsonObject, string] {
  try {
    const json = utf8.decode(base64url.decode(part));
    const value = JSON.parse(json);
    if (isObject(value)) return [value, json];
  } catch {
    // The parser's message would quote the token.
  }
  throw new TokenError("malformed", `The token's ${name} is not a JSON object in UTF-8`);
}

/**
 * Refuses claims that are too many or too deep, and `authorization_details` with a repeated member, of which
 * `JSON.parse` keeps the last where the issuer may have checked the first.
 */
export function checkStructure(json: string): void {
  const open: Set<string>[] = [];
  let inDetails = false;
  let elements = 0;
  for (const [text, string, colon] of json.matchAll(JSON_STRUCTURE)) {
    if (++elements > MAX_ELEMENTS) {
      throw new TokenError(
        "over_limit",
        `The token's claims have more than ${MAX_ELEMENTS} strings and brackets`,
      );
    }
    if (text === "{" || text === "[") {
      if (open.push(new Set()) > MAX_DEPTH) {
        throw new TokenError("over_limit", `The token's claims nest more than ${MAX_DEPTH} deep`);
      }
    } else if (string === undefined) {
      open.pop();
    } else if (colon) {
      const name: string = JSON.parse(string);
      if (open.length === 1) inDetails = name === "authorization_details";
      if (!inDetails) continue;
      const names = open.at(-1)!;
      if (names.has(name)) {
        throw new TokenError(
          "invalid_claim",
          `The token's authorization_details repeats the member ${quote(name)}`,
        );
      }
      names.add(name);
    }
  }
}

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}
