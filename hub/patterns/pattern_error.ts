/** A pattern that is malformed or past a limit. The message is safe to show to its author. */
export class PatternError extends SyntaxError {
  override readonly name = "PatternError";
}
