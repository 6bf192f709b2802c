import { SCAN_COST } from "./_limits.ts";
import { compileRegExp, escapeRegExp, type Tester } from "./_regexp.ts";

/** A stretch of characters from one set, such as a path segment. */
export interface Run {
  readonly regexp: string;
  /** `regexp`, sticky. It is ours and one simple loop, so the native engine is safe. */
  readonly scanner: RegExp;
}

/** What both pattern languages parse into: literal text, a run, or any regular expression. */
export type Piece = string | Run | { readonly regexp: string };

export function createRun(regexp: string): Run {
  return { regexp, scanner: new RegExp(regexp, "y") };
}

/** Any text on one line. */
export const ANYTHING: Run = createRun(".*");

export function toRegExp(piece: Piece): string {
  return typeof piece === "string" ? escapeRegExp(piece) : piece.regexp;
}

/** Splits off the literal text that pieces start with, and joins adjacent literals in the rest. */
export function splitPrefix(pieces: readonly Piece[]): [prefix: string, rest: Piece[]] {
  const joined: Piece[] = [""];
  for (const piece of pieces) {
    if (typeof piece === "string" && typeof joined.at(-1) === "string") {
      joined[joined.length - 1] += piece;
    } else if (piece !== "") joined.push(piece);
  }
  return [joined.shift() as string, joined];
}

/**
 * Compiles pieces whose literals are joined. As long as each run can end in only one place, which
 * is so in `/books/:id/*` and `{id}.json`, they are scanned. RE2 gets whatever is left.
 */
export function compilePieces(pieces: readonly Piece[]): Tester {
  const undecided = pieces.findIndex((_, index) => !isDecided(pieces, index));
  const scanned = (undecided < 0 ? pieces : pieces.slice(0, undecided)) as (string | Run)[];
  if (undecided >= 0) {
    const rest = compileRegExp(pieces.slice(undecided).map(toRegExp).join(""));
    return {
      test(text) {
        const end = scan(scanned, text);
        return end >= 0 && rest.test(text.slice(end));
      },
      cost: SCAN_COST + rest.cost,
    };
  }
  // The last literal is matched from the end, so the run before it may hold the same characters.
  const last = scanned.at(-1);
  const suffix = typeof last === "string" ? last : "";
  const head = suffix ? scanned.slice(0, -1) : scanned;
  return {
    test(text) {
      const end = text.length - suffix.length;
      return text.endsWith(suffix) && scan(head, text.slice(0, end)) === end;
    },
    cost: SCAN_COST,
  };
}

function isDecided(pieces: readonly Piece[], index: number): boolean {
  const piece = pieces[index];
  if (typeof piece === "string") return true;
  if (!("scanner" in piece)) return false;
  const next = pieces[index + 1];
  if (next === undefined) return true;
  if (typeof next !== "string") return false;
  return index + 2 === pieces.length || scan([piece], next) <= 0;
}

/** Where the pieces end in a text that they start, each run taking all it can; or -1. */
function scan(pieces: readonly (string | Run)[], text: string): number {
  let position = 0;
  for (const piece of pieces) {
    if (typeof piece === "string") {
      if (!text.startsWith(piece, position)) return -1;
      position += piece.length;
    } else {
      piece.scanner.lastIndex = position;
      if (!piece.scanner.test(text)) return -1;
      position = piece.scanner.lastIndex;
    }
  }
  return position;
}
