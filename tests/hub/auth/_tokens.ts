import { equal, match, rejects } from "node:assert/strict";
import { createHmac, generateKeyPairSync } from "node:crypto";
import { Buffer } from "node:buffer";
import { TokenVerifier } from "../../../hub/auth/mod.ts";
import { PatternCompiler } from "../../../hub/patterns/mod.ts";

export const ISSUER = "https://app.example";
export const HUB = "https://hub.example/.well-known/mercure";
export const SECRET = "!ChangeThisMercureHubJWTSecretKey!";
export const DETAIL = "https://mercure.rocks/authorization-detail";
export const STRICT = { issuers: [{ id: ISSUER, subscriber: { key: SECRET } }] };

export const verifierOf = (auth, options) =>
  new TokenVerifier(auth, new PatternCompiler(), options);

/** Signs without jose. `claims` may be JSON text or bytes. */
export function sign(claims, header = {}, key = SECRET) {
  const encode = (part) =>
    Buffer.from(part.constructor === Object ? JSON.stringify(part) : part).toString("base64url");
  const signed = `${encode({ alg: "HS256", typ: "at+jwt", ...header })}.${encode(claims)}`;
  return `${signed}.${createHmac("sha256", key).update(signed).digest("base64url")}`;
}

/** The claims of a valid 1.0 token, with `changes`. */
export const claimsOf = (changes = {}) => ({
  iss: ISSUER,
  aud: HUB,
  exp: Math.floor(Date.now() / 1000) + 3600,
  ...changes,
});

export function refused(verifier, token, code, message = /./, role = "subscriber") {
  return rejects(verifier.verify(token, role, HUB), (error) => {
    equal(error.code, code, error.message);
    match(error.message, message);
    return true;
  });
}

export function keyPair(type, options = {}) {
  const { publicKey, privateKey } = generateKeyPairSync(type, options);
  return {
    publicKey: publicKey.export({ type: "spki", format: "pem" }),
    privateKey: privateKey.export({ type: "pkcs8", format: "pem" }),
    jwk: publicKey.export({ format: "jwk" }),
  };
}

/** Lets a test move `Date.now` forward, until the end of its scope. */
export function fakeClock() {
  const real = Date.now;
  let now = real();
  Date.now = () => now;
  return { advance: (ms) => now += ms, [Symbol.dispose]: () => Date.now = real };
}
