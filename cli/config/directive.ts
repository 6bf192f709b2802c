import { suggest } from "../_suggest.ts";
import { ConfigError, ENVIRONMENT } from "./config_error.ts";
import type { Token } from "./tokenize.ts";

/** A line of a Caddyfile, with the block that it opens. The global options have no words. */
export interface Directive {
  words: Token[];
  block?: Directive[];
  place: string;
}

const MAX_DEPTH = 32;

/** The first word. */
export function nameOf({ words }: Directive): string {
  return words[0]?.text ?? "";
}

/**
 * A directive's name, if it is safe to print. A key that spans lines without quotes is read as
 * directives, so only what looks like a name, and came from no secret's variable, is shown.
 */
export function printableName({ words: [word] }: Directive): string | undefined {
  if (!word || word.variables.some((name) => /KEY|SECRET|PASS|TOKEN|URL/i.test(name))) return;
  return /^(?:[a-z_-]{1,32}|[A-Z][a-z_]{1,31}|[A-Z_]{1,32})[:;,=]?$/.exec(word.text)?.[0];
}

/** Nests lines by their braces. */
export function nest(lines: Token[][]): Directive[] {
  const isBrace = (token: Token, brace: string) => !token.quoted && token.text === brace;
  const top: Directive[] = [];
  const open: (Directive & { inVariable: boolean })[] = [];
  // A variable with half a pair of braces is the cause of a mismatch that shows only later.
  let [unclosed, unopened]: (string | undefined)[] = [];
  for (const words of lines) {
    const { place } = words.find(({ place }) => place !== ENVIRONMENT) ?? words[0];
    const inVariable = words.at(-1)!.variables.length > 0;
    if (words.length === 1 && isBrace(words[0], "}")) {
      const opener = open.pop();
      if (!opener) throw new ConfigError(unopened ?? place, "this } closes nothing: remove it");
      if (opener.inVariable && !inVariable) unclosed ??= opener.place;
      if (!opener.inVariable && inVariable) unopened ??= place;
      continue;
    }
    const siblings = open.at(-1)?.block ?? top;
    const directive: Directive = { words, place };
    siblings.push(directive);
    if (isBrace(words.at(-1)!, "{")) {
      words.pop();
      if (words.length === 0 && open.length > 0) {
        throw new ConfigError(place, "move this { to the end of the line before");
      }
      directive.block = [];
      if (open.push({ ...directive, inVariable }) > MAX_DEPTH) {
        throw new ConfigError(place, `blocks may nest ${MAX_DEPTH} deep at most`);
      }
    } else if (!words.at(-1)!.quoted && /^[\w:./-]+\{$/.test(words.at(-1)!.text)) {
      throw new ConfigError(place, "put a space before the {, or quote the word if it is a value");
    }
    if (words.some((word) => ["{", "}", "{}"].some((brace) => isBrace(word, brace)))) {
      throw new ConfigError(place, "a { must end its line, and a } must have a line to itself");
    }
  }
  if (open.length === 0) return top;
  throw new ConfigError(unclosed ?? open.at(-1)!.place, "this { is never closed: add a }");
}

/**
 * How to read a directive. `syntax` gives its arguments, as in `KEY [ALGORITHM]` or `ORIGIN...`,
 * and ends in `{ }` if it may have a block. It is both checked and shown in errors.
 */
export type Rule = [syntax: string, read: (args: Token[], directive: Directive) => void];

/** Says which variables were meant to supply a value, for an error's message. */
export function unsetVariables(names: string[]): string {
  return `${names.join(" and ")} ${names.length > 1 ? "are" : "is"} unset or empty`;
}

/** Checks a directive against its rule's syntax, and reads it. */
export function applyRule(directive: Directive, [syntax, read]: Rule): void {
  const [{ text: name }, ...args] = directive.words;
  const wanted = syntax.split(" ").filter((word) => /\w/.test(word));
  const least = wanted.filter((word) => !word.startsWith("[")).length;
  const most = syntax.includes("...") ? Infinity : wanted.length;
  const refuse = (problem: string) =>
    new ConfigError(directive.place, `${problem}: write "${`${name} ${syntax}`.trim()}"`);
  if (args.length < least) {
    const unset = directive.words.flatMap((word) => [...word.unresolved, ...word.unresolvedAfter]);
    if (unset.length === 0) throw refuse(`${name} lacks a value`);
    throw new ConfigError(directive.place, `${name} lacks a value: ${unsetVariables(unset)}`);
  }
  if (args.length > most) {
    throw refuse(`${name} has too many values${most > 0 ? " (quote one that has spaces)" : ""}`);
  }
  if (directive.block && !syntax.includes("{")) throw refuse(`${name} takes no block`);
  read(args.map((word) => ({ ...word, directive: name })), directive);
}

/** Reads each directive of `parent`'s block by its rule. One that has none is an error. */
export function readBlock(parent: Directive, rules: Record<string, Rule>): void {
  for (const directive of parent.block ?? []) {
    const name = nameOf(directive);
    if (Object.hasOwn(rules, name)) {
      applyRule(directive, rules[name]);
      continue;
    }
    const [shown, known] = [printableName(directive), Object.keys(rules)];
    const fix = shown
      ? suggest(shown, known) || `: remove it, or use one of ${known.join(", ")}`
      : ": remove it, or if it is part of a value that spans lines, quote that value";
    const what = shown ? `unknown directive "${shown}"` : "unknown directive";
    throw new ConfigError(directive.place, `${what} in ${nameOf(parent)}${fix}`);
  }
}
