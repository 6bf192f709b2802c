import { ConfigError } from "./config_error.ts";
import type { Source } from "./substitute.ts";

/** One word of a Caddyfile. */
export interface Token {
  text: string;
  /** Quotes or a heredoc make a brace plain text. */
  quoted: boolean;
  /** The file and line, for errors. */
  place: string;
  /** The directive that it is an argument of, once that is being read. */
  directive?: string;
  /** The variables that supplied any of its text. */
  variables: string[];
  /** Variables that gave nothing, inside it or just before it on its line. */
  unresolved: string[];
  /** Variables that gave nothing between it and the end of its line. */
  unresolvedAfter: string[];
}

// Blanks, a comment, or a backslash that joins two lines.
const SKIPPED = /[^\S\n]+|#[^\n]*|\\[^\S\n]*\n/y;
const BARE = /(?:[^\s\\]|\\(?![^\S\n]*\n))+/y;
const QUOTED = /"([^"\\]*(?:\\.[^"\\]*)*)"|`([^`]*)`/sy;
const HEREDOC = /<<(\S+)[^\S\n]*\n/y;

function matchAt(pattern: RegExp, text: string, at: number): RegExpExecArray | null {
  pattern.lastIndex = at;
  return pattern.exec(text);
}

type Word = { text: string; quoted: boolean; end: number };

function readHeredoc(text: string, start: number, marker: string, place: string): Word {
  if (!/^[\w-]+$/.test(marker)) {
    throw new ConfigError(place, "a heredoc's marker takes only letters, digits, - and _");
  }
  const closing = matchAt(new RegExp(`^([ \\t]*)${marker}(?!\\S)`, "gm"), text, start);
  if (!closing) throw new ConfigError(place, "this heredoc never ends: add its marker on a line");
  const [whole, indent] = closing;
  const lines = text.slice(start, closing.index).split("\n").slice(0, -1);
  if (lines.some((line) => line.trim() && !line.startsWith(indent))) {
    throw new ConfigError(place, "indent each line of this heredoc as far as its closing marker");
  }
  const body = lines.map((line) => line.slice(indent.length)).join("\n");
  return { text: body, quoted: true, end: closing.index + whole.length };
}

function readWord(text: string, at: number, place: string): Word {
  if (text[at] === '"' || text[at] === "`") {
    const match = matchAt(QUOTED, text, at);
    if (!match) throw new ConfigError(place, `this quote is never closed: add a ${text[at]}`);
    // Only a quote can be escaped: any other backslash stays.
    const body = match[2] ?? match[1].replace(/\\./gs, (pair) => pair === '\\"' ? '"' : pair);
    return { text: body, quoted: true, end: at + match[0].length };
  }
  const heredoc = matchAt(HEREDOC, text, at);
  if (heredoc) return readHeredoc(text, at + heredoc[0].length, heredoc[1], place);
  const [word] = matchAt(BARE, text, at)!;
  return { text: word.replace(/^\\<</, "<<"), quoted: false, end: at + word.length };
}

/** Splits a Caddyfile into lines of tokens, leaving out comments and empty lines. */
export function tokenize({ text, substitutions, placeOf }: Source): Token[][] {
  const lines: Token[][] = [[]];
  const empty = substitutions.filter(({ unresolved }) => unresolved).reverse();
  const filled = substitutions.filter(({ start, end }) => start < end).reverse();

  function unresolvedUpTo(offset: number): string[] {
    const names = [];
    while (empty.length > 0 && empty.at(-1)!.start <= offset) names.push(empty.pop()!.name);
    return names;
  }

  function variablesIn(start: number, end: number): string[] {
    const names = [];
    while (filled.length > 0 && filled.at(-1)!.start < end) {
      const substitution = filled.at(-1)!;
      if (substitution.end > start) names.push(substitution.name);
      if (substitution.end > end) break;
      filled.pop();
    }
    return names;
  }

  for (let at = 0; at <= text.length;) {
    const line = lines.at(-1)!;
    const skipped = matchAt(SKIPPED, text, at);
    if (skipped) {
      at += skipped[0].length;
    } else if (at === text.length || text[at] === "\n") {
      const names = unresolvedUpTo(at++);
      if (line.length === 0) continue;
      line.at(-1)!.unresolvedAfter = names;
      lines.push([]);
    } else {
      const place = placeOf(at);
      const { end, ...word } = readWord(text, at, place);
      const [variables, unresolved] = [variablesIn(at, end), unresolvedUpTo(end)];
      line.push({ ...word, place, variables, unresolved, unresolvedAfter: [] });
      at = end;
    }
  }
  return lines.slice(0, -1);
}
