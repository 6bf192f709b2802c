// One word: a bare part, then perhaps a quoted part, which must end the word.
const WORD =
  /([^ \t\r\n"']*)(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\'|\\(?!'))*)')?(?:[ \t\r\n]+|$)/sy;
const ESCAPES: Record<string, string> = { n: "\n", r: "\r", t: "\t", b: "\b", a: "\x07" };

function unescape(_: string, hex: string | undefined, character: string): string {
  return hex ? String.fromCharCode(parseInt(hex, 16)) : ESCAPES[character] ?? character;
}

/**
 * Splits a line by Redis's rules for inline commands and manifests, or gives `undefined` if its
 * quotes do not balance. The line and the words hold one byte in each character.
 */
export function splitWords(line: string): string[] | undefined {
  const words: string[] = [];
  for (WORD.lastIndex = line.search(/[^ \t\r\n]|$/); WORD.lastIndex < line.length;) {
    const match = WORD.exec(line);
    if (!match) return undefined;
    const [, bare, doubled = "", single = ""] = match;
    const quoted = doubled.replace(/\\(?:x([\da-fA-F]{2})|(.))/gs, unescape);
    words.push(bare + quoted + single.replaceAll("\\'", "'"));
  }
  return words;
}
