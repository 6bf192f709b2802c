/** Throws a `TypeError` that names the unknown options, so that a typo is not a silent default. */
export function checkOptions(options: unknown, known: readonly string[], what = "option"): void {
  if (typeof options !== "object" || options === null) {
    const seen = options === null ? "null" : typeof options;
    throw new TypeError(`Cannot use the ${what}s: they must be an object, not ${seen}`);
  }
  const unknown = Object.keys(options).filter((name) => !known.includes(name));
  if (unknown.length === 0) return;
  const names = unknown.map((name) => JSON.stringify(name)).join(", ");
  throw new TypeError(
    `Cannot use the unknown ${what}${unknown.length > 1 ? "s" : ""} ${names}: ` +
      `the ${what}s are ${[...new Set(known)].sort().join(", ")}`,
  );
}
