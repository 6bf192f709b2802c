import type { KeyObject } from "node:crypto";

/** The key that each asymmetric algorithm takes, as {@linkcode describeKey} words it. */
const KEY_KINDS = new Map([
  ...["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"].map((name) => [name, "RSA"] as const),
  ["ES256", "P-256"],
  ["ES384", "P-384"],
  ["ES512", "P-521"],
  ["EdDSA", "Ed25519"],
  ["Ed25519", "Ed25519"],
]);
const CURVES: Record<string, string> = {
  prime256v1: "P-256",
  secp384r1: "P-384",
  secp521r1: "P-521",
};
const MIN_RSA_BITS = 2048;

export const HMAC_ALGORITHMS: readonly string[] = ["HS256", "HS384", "HS512"];
export const ASYMMETRIC_ALGORITHMS: readonly string[] = [...KEY_KINDS.keys()];

/** An algorithm's names: RFC 9864 renamed `EdDSA`, and issuers use both. */
export function namesOf(algorithm: string): string[] {
  return KEY_KINDS.get(algorithm) === "Ed25519" ? ["EdDSA", "Ed25519"] : [algorithm];
}

/** Throws unless `algorithm` is one of `known`. */
export function checkAlgorithm(algorithm: string, known: readonly string[]): void {
  if (known.includes(algorithm)) return;
  // An unquoted secret with a space in it puts its second half here.
  const shown = /^(?:none|(?:[HRPE]S|Ed)\w{2,5})$/i.test(algorithm) ? ` ${algorithm}` : "";
  throw new TypeError(`the algorithm${shown} is not one of ${known.join(", ")}`);
}

/** Throws unless an asymmetric algorithm can use the key. */
export function checkKeyFits(key: KeyObject, algorithm: string): void {
  const kind = describeKey(key);
  if (kind !== KEY_KINDS.get(algorithm)) {
    const fitting = ASYMMETRIC_ALGORITHMS.filter((name) => KEY_KINDS.get(name) === kind);
    throw new TypeError(
      `${algorithm} needs a key of type ${KEY_KINDS.get(algorithm)}, and this one is ${kind}` +
        (fitting.length > 0 ? `: use ${fitting.join(" or ")}` : ""),
    );
  }
  const bits = key.asymmetricKeyDetails?.modulusLength;
  if (bits !== undefined && bits < MIN_RSA_BITS) {
    throw new TypeError(`the RSA key has ${bits} bits, and needs at least ${MIN_RSA_BITS}`);
  }
}

function describeKey(key: KeyObject): string {
  const curve = key.asymmetricKeyDetails?.namedCurve;
  if (curve) return CURVES[curve] ?? curve;
  return key.asymmetricKeyType === "ed25519" ? "Ed25519" : `${key.asymmetricKeyType}`.toUpperCase();
}
