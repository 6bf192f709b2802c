import { ENVIRONMENT, type Environment } from "./config_error.ts";

/** Where a `{$NAME}` was replaced. Offsets are into the text after substitution. */
export interface Substitution {
  name: string;
  start: number;
  end: number;
  /** The variable is unset or empty, and the placeholder has no default. */
  unresolved: boolean;
}

/** A Caddyfile's text once each `{$NAME}` and `{$NAME:default}` has been replaced. */
export interface Source {
  text: string;
  substitutions: Substitution[];
  /** Names the line that `offset` came from. Offsets must not decrease between calls. */
  placeOf(offset: number): string;
}

/**
 * Replaces variables before any parsing, as Caddy does, so one may hold whole directives. A text
 * with no `file` is our own template, where only the variables mean anything to the user.
 */
export function substitute(
  raw: string,
  file: string | undefined,
  environment: Environment,
): Source {
  const substitutions: Substitution[] = [];
  let growth = 0;
  const text = raw.replace(/\{\$([^\s:{}=]+)(?::([^}\n]*))?\}/g, (whole, name, fallback, at) => {
    const value = (environment(name) ?? fallback ?? "").replace(/\r\n?/g, "\n");
    const start = at + growth;
    const unresolved = value === "" && fallback === undefined;
    substitutions.push({ name, start, end: start + value.length, unresolved });
    growth += value.length - whole.length;
    return value;
  });

  // Lines are counted up to `at`. `next` is the first substitution that has not ended by then.
  let [at, next, fileLine, variableLine] = [0, 0, 1, 1];
  function variableAt(offset: number): string | undefined {
    for (; substitutions[next]?.end <= offset; next++) variableLine = 1;
    return substitutions[next]?.start <= offset ? substitutions[next].name : undefined;
  }
  function placeOf(offset: number): string {
    for (; at < offset; at++) {
      if (text[at] !== "\n") continue;
      if (variableAt(at)) variableLine++;
      else fileLine++;
    }
    const name = variableAt(offset);
    const inVariable = name && `${name}, line ${variableLine}`;
    if (!file) return inVariable ?? ENVIRONMENT;
    return inVariable ? `${file}:${fileLine} (${inVariable})` : `${file}:${fileLine}`;
  }
  return { text, substitutions, placeOf };
}
