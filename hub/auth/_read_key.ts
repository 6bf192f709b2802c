import { createPrivateKey, createPublicKey, type KeyObject, X509Certificate } from "node:crypto";
import type { JWK } from "jose";
import {
  ASYMMETRIC_ALGORITHMS,
  checkAlgorithm,
  checkKeyFits,
  HMAC_ALGORITHMS,
} from "./_algorithms.ts";

/**
 * Checks a configured key against its algorithm, and returns it in a form that jose takes. Throws a
 * `TypeError` that shows none of the key.
 */
export function readKey(
  key: string | Uint8Array,
  algorithm: string,
  use: "sign" | "verify",
): Uint8Array<ArrayBuffer> | JWK {
  checkAlgorithm(algorithm, [...HMAC_ALGORITHMS, ...ASYMMETRIC_ALGORITHMS]);
  if (typeof key !== "string" && !(key instanceof Uint8Array)) {
    throw new TypeError("the key is missing");
  }
  const text = typeof key === "string" ? key : new TextDecoder().decode(key);
  if (text.trim() === "") throw new TypeError("the key is empty");

  const isPem = text.includes("-----BEGIN ");
  if (HMAC_ALGORITHMS.includes(algorithm)) {
    // Anyone who has the public key could sign with it.
    if (isPem) {
      throw new TypeError(
        `a PEM key cannot be an ${algorithm} secret: name its algorithm, such as RS256, ES256 or EdDSA`,
      );
    }
    return typeof key === "string" ? new TextEncoder().encode(key) : new Uint8Array(key);
  }
  if (!isPem) {
    throw new TypeError(`${algorithm} needs a key in PEM, which starts with "-----BEGIN"`);
  }
  const keyObject = readPem(text, use);
  checkKeyFits(keyObject, algorithm);
  return keyObject.export({ format: "jwk" }) as JWK;
}

function readPem(text: string, use: "sign" | "verify"): KeyObject {
  // Configuration files indent the lines, and environment variables spell their ends as `\n`.
  const block = /-----BEGIN ((?:[A-Z]+ ){0,2}(?:KEY|CERTIFICATE))-----([^]*?)-----END \1-----/
    .exec(text.replace(/\\[rn]/g, "\n"));
  if (!block) {
    throw new TypeError("the PEM text holds no whole key or certificate, from BEGIN to END");
  }
  const [, label, body] = block;
  if (`${label}${body}`.includes("ENCRYPTED")) {
    throw new TypeError("the key is encrypted with a passphrase");
  }
  if (label.includes("PRIVATE") !== (use === "sign")) {
    throw new TypeError(
      use === "sign"
        ? "signing needs the private key, and this one is public"
        : "this is a private key: give its public key (openssl pkey -pubout)",
    );
  }
  const lines = body.replace(/\s/g, "").replace(/.{1,64}/g, "$&\n");
  const pem = `-----BEGIN ${label}-----\n${lines}-----END ${label}-----\n`;
  try {
    if (use === "sign") return createPrivateKey(pem);
    return label === "CERTIFICATE" ? new X509Certificate(pem).publicKey : createPublicKey(pem);
  } catch {
    // The cause may quote the key.
    throw new TypeError(`the ${label} in PEM is damaged, or of an unsupported type`);
  }
}
