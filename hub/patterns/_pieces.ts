import { PIECES_PER_COST, SCAN_COST } from "./_limits.ts";
import { compileRegExp, escapeRegExp, type Tester } from "./_regexp.ts";

/** A stretch of characters from one set, such as a path segment. */
export interface Run {
  readonly regexp: string;
  /** `regexp`, sticky. It is ours and one simple loop, so the native engine is safe. */
  readonly scanner: RegExp;
  /** What it adds to the cost of a scan. */
  readonly cost: number;
}

/** What both pattern languages parse into: literal text, a run, or any regular expression. */
export type Piece = string | Run | { readonly regexp: string };

export function createRun(regexp: string, cost: number = 0): Run {
  return { regexp, scanner: new RegExp(regexp, "y"), cost };
}

/** Any text on one line. */
export const ANYTHING: Run = createRun(".*");

export function toRegExp(piece: Piece): string {
  return typeof piece === "string" ? escapeRegExp(piece) : piece.regexp;
}

/** Splits off the literal text that pieces start with, and joins adjacent literals in the rest. */
export function splitPrefix(pieces: readonly Piece[]): [prefix: string, rest: Piece[]] {
  const joined: Piece[] = [];
  // `join` makes a flat string. Comparing 100 long ones made with `+=` took 100 ms.
  const literals: string[] = [];
  const flush = () => joined.push(literals.splice(0).join(""));
  for (const piece of pieces) {
    if (typeof piece === "string") {
      literals.push(piece);
    } else {
      flush();
      joined.push(piece);
    }
  }
  flush();
  return [joined.shift() as string, joined.filter((piece) => piece !== "")];
}

/**
 * Compiles pieces whose literals are joined. As long as each run can end in only one place, which
 * is so in `/books/:id/*` and `{id}.json`, they are scanned. RE2 gets whatever is left.
 */
export function compilePieces(pieces: readonly Piece[]): Tester {
  const undecided = pieces.findIndex((_, index) => !isDecided(pieces, index));
  const scanned = (undecided < 0 ? pieces : pieces.slice(0, undecided)) as (string | Run)[];
  let cost = SCAN_COST + Math.floor(scanned.length / PIECES_PER_COST);
  for (const piece of scanned) if (typeof piece !== "string") cost += piece.cost;
  if (undecided >= 0) {
    const rest = compileRegExp(pieces.slice(undecided).map(toRegExp).join(""));
    return {
      test(text) {
        const end = scan(scanned, text);
        return end >= 0 && rest.test(text.slice(end));
      },
      cost: cost + rest.cost,
    };
  }
  // The last literal is matched from the end, so the run before it may hold the same characters.
  const last = scanned.at(-1);
  const suffix = typeof last === "string" ? last : "";
  const head = suffix ? scanned.slice(0, -1) : scanned;
  return {
    test(text) {
      const end = text.length - suffix.length;
      return end >= 0 && hasAt(text, suffix, end) && scan(head, text.slice(0, end)) === end;
    },
    cost,
  };
}

function isDecided(pieces: readonly Piece[], index: number): boolean {
  const piece = pieces[index];
  if (typeof piece === "string") return true;
  if (!("scanner" in piece)) return false;
  const next = pieces[index + 1];
  if (next === undefined) return true;
  if (typeof next !== "string") return false;
  // An escape may go on with the character before it.
  return index + 2 === pieces.length || (next[0] !== "%" && scan([piece], next) <= 0);
}

/** Where the pieces end in a text that they start, each run taking all it can; or -1. */
function scan(pieces: readonly (string | Run)[], text: string): number {
  let position = 0;
  for (const piece of pieces) {
    if (typeof piece === "string") {
      if (!hasAt(text, piece, position)) return -1;
      position += piece.length;
    } else {
      piece.scanner.lastIndex = position;
      if (!piece.scanner.test(text)) return -1;
      position = piece.scanner.lastIndex;
    }
  }
  return position;
}

/** As `startsWith`, which took ten times as long on a literal of 4,000 characters. */
export function hasAt(text: string, literal: string, position: number): boolean {
  return text.slice(position, position + literal.length) === literal;
}
