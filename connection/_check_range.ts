/** Timers fire at once when given more milliseconds than this. */
export const MAX_DELAY = 2 ** 31 - 1;

/** Returns an option's value, or throws a `RangeError` that names the option. */
export function checkRange(name: string, value: number, min: number, max: number): number {
  if (typeof value === "number" && value >= min && value <= max) return value;
  const seen = typeof value === "number" ? value : `of type ${typeof value}`;
  throw new RangeError(`Cannot use ${name} ${seen}: it must be a number from ${min} to ${max}`);
}
