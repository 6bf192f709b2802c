import { equal, match, ok, throws } from "node:assert/strict";
import { createPrivateKey, createPublicKey } from "node:crypto";
import { createToken } from "../../../hub/auth/mod.ts";
import {
  claimsOf,
  fakeClock,
  HUB,
  ISSUER,
  keyPair,
  refused,
  SECRET,
  sign,
  verifierOf,
} from "./_tokens.ts";

const rsa = keyPair("rsa", { modulusLength: 2048 });
const ed = keyPair("ed25519");
const ec = (namedCurve = "P-256") => keyPair("ec", { namedCurve });
const trusting = (subscriber) => verifierOf({ issuers: [{ id: ISSUER, subscriber }] });
const mint = (key, algorithm, keyId) =>
  createToken({ expiresAt: new Date(4e12) }, {
    key,
    algorithm,
    keyId,
    issuer: ISSUER,
    audience: HUB,
  });
const accept = async (verifier, token) => ok(await verifier.verify(await token, "subscriber", HUB));

Deno.test("each algorithm verifies its own tokens", async () => {
  const secret = { publicKey: SECRET, privateKey: new TextEncoder().encode(SECRET) };
  const pairs = { ES256: ec(), ES384: ec("P-384"), ES512: ec("P-521"), EdDSA: ed, Ed25519: ed };
  for (const bits of [256, 384, 512]) {
    Object.assign(pairs, { [`HS${bits}`]: secret, [`RS${bits}`]: rsa, [`PS${bits}`]: rsa });
  }
  for (const [algorithm, { publicKey, privateKey }] of Object.entries(pairs)) {
    const verifier = trusting({ key: publicKey, algorithm });
    const [first, second] = [await mint(privateKey, algorithm), await mint(privateKey, algorithm)];
    await accept(verifier, first);
    await refused(verifier, first.replace(/[^.]*$/, second.split(".")[2]), "wrong_key");
  }
});

Deno.test("EdDSA and Ed25519 are one algorithm", async () => {
  for (const algorithm of ["EdDSA", "Ed25519"]) {
    const verifier = trusting({ key: ed.publicKey, algorithm });
    for (const name of ["EdDSA", "Ed25519"]) await accept(verifier, mint(ed.privateKey, name));
  }
});

Deno.test("a public key is never an HMAC secret, and a token brings no key of its own", async () => {
  const verifier = trusting({ key: ed.publicKey, algorithm: "EdDSA" });
  await refused(verifier, sign(claimsOf(), {}, ed.publicKey), "wrong_algorithm");
  const jwk = { kty: "oct", k: btoa("abc") };
  await refused(trusting({ key: SECRET }), sign(claimsOf(), { jwk }, "abc"), "wrong_key");
});

Deno.test("a PEM key is read as people save it, and in its older formats", async () => {
  const pem = rsa.publicKey;
  const token = await mint(
    createPrivateKey(rsa.privateKey).export({ type: "pkcs1", format: "pem" }),
    "RS256",
  );
  for (
    const key of [
      `\ufeff${pem.replaceAll("\n", "\r\n")}`,
      pem.replaceAll("\n", "\n\t\t"),
      pem.replaceAll("\n", "\\n"),
      pem.replaceAll("\n", " "),
      new TextEncoder().encode(pem),
      createPublicKey(pem).export({ type: "pkcs1", format: "pem" }),
    ]
  ) await accept(trusting({ key, algorithm: "RS256" }), token);
});

Deno.test("a certificate verifies its key's tokens, as does OpenSSL's EC key file", async () => {
  const openssl = async (args) => {
    const { stdout } = await new Deno.Command("openssl", { args: args.split(" ") }).output();
    return new TextDecoder().decode(stdout);
  };
  const file = Deno.makeTempFileSync();
  try {
    const privateKey = await openssl("ecparam -name prime256v1 -genkey");
    Deno.writeTextFileSync(file, privateKey);
    const key = await openssl(`req -x509 -key ${file} -subj /CN=test`);
    await accept(trusting({ key, algorithm: "ES256" }), mint(privateKey, "ES256"));
  } finally {
    Deno.removeSync(file);
  }
});

Deno.test("a bad key is refused at once, by name, without a secret", () => {
  for (
    const [key, message] of [
      [{ key: " " }, /empty/],
      [{ key: undefined }, /missing/],
      ["hunter2", /give it as \{ key \}/],
      [{ key: "hunter2", algorithm: "none" }, /algorithm none is not one of HS256/],
      [{ key: "a", algorithm: "hunter2" }, /algorithm is not one of/],
      [{ key: "hunter2", algorithm: "RS256" }, /needs a key in PEM/],
      [{ key: rsa.publicKey }, /cannot be an HS256 secret/],
      [{ key: rsa.privateKey, algorithm: "RS256" }, /private key/],
      [{ key: rsa.publicKey.slice(0, 100), algorithm: "RS256" }, /no whole key/],
      [
        {
          key: "-----BEGIN PUBLIC KEY-----\nhunter2\n-----END PUBLIC KEY-----",
          algorithm: "RS256",
        },
        /damaged/,
      ],
      [
        { key: ec("P-384").publicKey, algorithm: "ES256" },
        /P-256, and this one is P-384: use ES384/,
      ],
      [{ key: ed.publicKey, algorithm: "RS256" }, /use EdDSA/],
      [{ key: keyPair("rsa", { modulusLength: 1024 }).publicKey, algorithm: "RS256" }, /1024 bits/],
      [{ jwksUrl: "hunter2" }, /must start with/],
      [{ jwksUrl: "https://a.example/", algorithms: ["HS256"] }, /HS256 is not one of RS256/],
      [{ jwksUrl: "file:///no/such/file" }, /cannot be read/],
      [{ jwksUrl: import.meta.url }, /not a JSON object/],
    ]
  ) {
    throws(() => trusting(key), (error) => {
      match(
        error.message,
        /^Cannot use the subscriber key of the issuer "https:\/\/app.example": /,
      );
      match(error.message, message);
      return error instanceof TypeError && !/hunter2|MI[IG]/.test(Deno.inspect(error));
    });
  }
});

Deno.test("bad issuers and versions are refused at once", () => {
  const issuer = { id: "a", publisher: { key: "k" } };
  throws(() => verifierOf({ issuers: [issuer, issuer] }), /listed twice/);
  throws(() => verifierOf({ issuers: [{ ...issuer, id: "" }] }), /iss claim/);
  throws(() => verifierOf({ issuers: [{ id: "a" }] }), /neither/);
  throws(() => verifierOf({ compatibility: 6 }), /7 or 8/);
  for (const role of ["publisher", "subscriber"]) {
    throws(
      () => verifierOf({ [role]: { key: "k" } }),
      /move it into issuers, or set compatibility/,
    );
  }
});

/** An issuer's server, whose answer a test can change. */
function keyServer(...keys) {
  const state = { reads: 0, answer: () => Response.json({ keys }) };
  const server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, () => {
    state.reads++;
    return state.answer();
  });
  const jwksUrl = `http://127.0.0.1:${server.addr.port}/jwks?key=hunter2`;
  return Object.assign(state, { jwksUrl, [Symbol.asyncDispose]: () => server.shutdown() });
}

Deno.test("a key set follows a rotation, and forged tokens do not flood its server", async () => {
  using clock = fakeClock();
  const [old, next] = [ec(), ec()];
  await using server = keyServer({ ...old.jwk, kid: "1" });
  const verifier = trusting({ jwksUrl: server.jwksUrl });
  const [before, after] = [
    await mint(old.privateKey, "ES256", "1"),
    await mint(next.privateKey, "ES256", "2"),
  ];
  await Promise.all([accept(verifier, before), accept(verifier, before)]);
  for (let i = 0; i < 5; i++) await refused(verifier, after, "wrong_key", /kid is "2"/);
  equal(server.reads, 1);

  server.answer = () => Response.json({ keys: [{ ...next.jwk, kid: "2" }] });
  clock.advance(5000);
  await accept(verifier, after);
  clock.advance(5 * 60_000);
  await refused(verifier, before, "wrong_key");
});

Deno.test("a key set tries each fitting key, under either name of EdDSA", async () => {
  const pair = ec();
  await using server = keyServer(ec().jwk, pair.jwk, { ...ed.jwk, alg: "EdDSA" }, rsa.jwk);
  const verifier = trusting({ jwksUrl: server.jwksUrl, algorithms: ["ES256", "EdDSA"] });
  await accept(verifier, mint(pair.privateKey, "ES256"));
  await accept(verifier, mint(ed.privateKey, "Ed25519"));
  await refused(verifier, await mint(rsa.privateKey, "RS256"), "wrong_algorithm");
});

Deno.test("a key set serves for an hour while its server is down", async () => {
  using clock = fakeClock();
  await using server = keyServer(ed.jwk);
  const verifier = trusting({ jwksUrl: server.jwksUrl });
  const token = await mint(ed.privateKey, "EdDSA");
  await accept(verifier, token);
  await server[Symbol.asyncDispose]();
  clock.advance(30 * 60_000);
  await accept(verifier, token);
  clock.advance(31 * 60_000);
  await refused(verifier, token, "keys_unavailable", /^(?!.*hunter2).*\/jwks cannot be read/);
});

Deno.test("a key set's held keys serve while its server hangs", async () => {
  using clock = fakeClock();
  await using server = keyServer(ed.jwk);
  const verifier = trusting({ jwksUrl: server.jwksUrl });
  const token = await mint(ed.privateKey, "EdDSA");
  await accept(verifier, token);
  const next = keyPair("ed25519");
  const answer = Promise.withResolvers();
  server.answer = () => answer.promise;
  clock.advance(6 * 60_000);
  await accept(verifier, token);
  // That read is still under way, and its answer counts.
  answer.resolve(Response.json({ keys: [next.jwk] }));
  await accept(verifier, mint(next.privateKey, "EdDSA"));
  equal(server.reads, 2);
});

Deno.test("a key set that cannot be read says why, and is tried again later", async () => {
  using clock = fakeClock();
  await using server = keyServer(ed.jwk);
  const good = server.answer;
  const verifier = trusting({ jwksUrl: server.jwksUrl });
  const token = await mint(ed.privateKey, "EdDSA");
  for (
    const [answer, message] of [
      [() => new Response("", { status: 500 }), /answered 500/],
      [() => Response.redirect(server.jwksUrl), /answered 302/],
      [() => new Response("<html>"), /not a JSON object/],
      [() => new Response(" ".repeat(2 ** 20 + 1)), /over 1048576 bytes/],
    ]
  ) {
    server.answer = answer;
    await refused(verifier, token, "keys_unavailable", message);
    clock.advance(5000);
  }
  server.answer = good;
  await accept(verifier, token);
});

Deno.test("a key set in a file is read again when its key changes", async () => {
  using clock = fakeClock();
  const file = Deno.makeTempFileSync();
  try {
    const write = ({ jwk }) =>
      Deno.writeTextFileSync(file, `\ufeff${JSON.stringify({ keys: [jwk] })}\r\n`);
    write(ed);
    const verifier = trusting({ jwksUrl: `file://${file}` });
    await accept(verifier, mint(ed.privateKey, "EdDSA"));
    const next = keyPair("ed25519");
    write(next);
    clock.advance(5000);
    await accept(verifier, mint(next.privateKey, "EdDSA"));
  } finally {
    Deno.removeSync(file);
  }
});
