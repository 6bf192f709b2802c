/** A mistake in the configuration. Its message gives the place and the fix, and holds no secret. */
export class ConfigError extends Error {
  override name = "ConfigError";

  /** `place` is a file and line, or the variable or flag that holds the mistake. */
  constructor(place: string, problem: string) {
    super(`${place}: ${problem}`);
  }
}

/** The place of whatever neither a file nor one variable holds. */
export const ENVIRONMENT = "environment";

/** Gives a variable's value, or `undefined` if it is not set. */
export type Environment = (name: string) => string | undefined;
