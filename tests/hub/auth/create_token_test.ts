import { deepStrictEqual, equal, ok, rejects, throws } from "node:assert/strict";
import { jwtVerify } from "jose";
import { createCookie, createToken } from "../../../hub/auth/mod.ts";
import { DETAIL, fakeClock, HUB, ISSUER, keyPair, SECRET, sign } from "./_tokens.ts";

const MODERN = { key: SECRET, issuer: ISSUER, audience: HUB };
const LEGACY = { key: SECRET, dialect: "0.x" };
const read = (token, options) => jwtVerify(token, new TextEncoder().encode(SECRET), options);
const pattern = (match, matchType = "urlpattern") => ({ subscribe: [{ match, matchType }] });

Deno.test("createToken mints an RFC 9068 access token that lasts an hour", async () => {
  const token = await createToken(
    { publish: ["a"], ...pattern("/b/*"), payload: { n: 1 } },
    MODERN,
  );
  const requiredClaims = ["exp", "sub", "client_id", "iat", "jti"];
  const { payload } = await read(token, {
    typ: "at+jwt",
    issuer: ISSUER,
    audience: HUB,
    requiredClaims,
  });
  equal(payload.exp - payload.iat, 3600);
  deepStrictEqual(payload.authorization_details, [
    { type: DETAIL, actions: ["publish"], topics: [{ match: "a" }] },
    {
      type: DETAIL,
      actions: ["subscribe"],
      topics: [{ match: "/b/*", match_type: "urlpattern" }],
      payload: { n: 1 },
    },
  ]);
});

Deno.test("createToken mints a 0.x token", async () => {
  const grants = {
    subscribe: ["/b/{id}"],
    payload: { n: 1 },
    subject: "ada",
    expiresAt: new Date(4e12),
  };
  const { payload: { iat: _, ...claims } } = await read(await createToken(grants, LEGACY), {
    typ: "JWT",
  });
  deepStrictEqual(claims, {
    sub: "ada",
    exp: 4e9,
    mercure: { publish: [], subscribe: ["/b/{id}"], payload: { n: 1 } },
  });
});

Deno.test("createToken refuses what would not mean the same to a hub", async () => {
  for (
    const [grants, options, message] of [
      [{}, { ...MODERN, issuer: undefined }, /needs an issuer/],
      [{}, { ...MODERN, audience: undefined }, /needs an audience/],
      [{}, { ...MODERN, key: "" }, /key is empty/],
      [{}, { ...MODERN, dialect: "2" }, /dialect/],
      [
        {},
        { ...MODERN, key: keyPair("ed25519").publicKey, algorithm: "EdDSA" },
        /needs the private key/,
      ],
      [{ publish: "a*" }, MODERN, /must be an array/],
      [{ payload: {} }, MODERN, /subscribe grant/],
      [pattern("/("), MODERN, /not closed/],
      [pattern("{a}", "uritemplate"), MODERN, /cannot hold a URI template/],
      [pattern("/a/*"), LEGACY, /cannot hold the urlpattern/],
      [pattern("{a}", "exact"), LEGACY, /cannot hold the exact/],
    ]
  ) await rejects(createToken(grants, options), message);
});

Deno.test("createCookie names the cookie for the token's dialect, and ends it with the token", async () => {
  using _clock = fakeClock();
  const token = await createToken({}, MODERN);
  equal(
    createCookie(token),
    `__Secure-mercure_access_token=${token}; Path=/.well-known/mercure; Max-Age=3600; Secure; HttpOnly; SameSite=Strict`,
  );
  const old = sign({ mercure: {} }, { typ: "JWT" });
  equal(
    createCookie(old, { path: "/hub", domain: "example.com", sameSite: "Lax", secure: false }),
    `mercureAuthorization=${old}; Path=/hub; Domain=example.com; HttpOnly; SameSite=Lax`,
  );
  ok(createCookie(sign({ exp: 1 })).includes("Max-Age=0;"));
});

Deno.test("createCookie refuses a cookie that a browser would drop or misread", () => {
  const token = sign({});
  for (
    const options of [
      { secure: false },
      { name: "a", secure: false, sameSite: "None" },
      { name: "__Host-a" },
      { name: "a=b" },
      { path: "/; Domain=example.com" },
      { domain: "a\r\nb" },
      { sameSite: "Lax; a" },
    ]
  ) throws(() => createCookie(token, options), TypeError);
  throws(() => createCookie(`${token}; a=b`), /not a signed JWT/);
  throws(() => createCookie(sign({ a: "a".repeat(4000) })), /browsers keep 4096/);
});
