import { Buffer } from "node:buffer";

const [TAB, LF, CR, SPACE, QUOTE, APOSTROPHE] = Buffer.from("\t\n\r \"'");

// One word: a bare part, then perhaps a quoted part, which must end the word.
const WORD =
  /([^ \t\r\n"']*)(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\'|\\(?!'))*)')?(?:[ \t\r\n]+|$)/sy;
const ESCAPES: Record<string, string> = { n: "\n", r: "\r", t: "\t", b: "\b", a: "\x07" };

function unescape(_: string, hex: string | undefined, character: string): string {
  return hex ? String.fromCharCode(parseInt(hex, 16)) : ESCAPES[character] ?? character;
}

/** Text with one byte in each character, so that a pattern can match any bytes. */
export function latin1(bytes: Uint8Array): string {
  return Buffer.from(bytes).toString("latin1");
}

/**
 * Splits one line by Redis's rules for inline commands and manifests, or gives `undefined` if its
 * quotes do not balance. Words may be views of `line`.
 */
export function splitWords(line: Uint8Array): Uint8Array[] | undefined {
  const words: Uint8Array[] = [];
  const { buffer, byteOffset } = line;
  const stop = splitBare({ bytes: line, buffer, byteOffset }, 0, words);
  return line[stop] === QUOTE || line[stop] === APOSTROPHE ? splitQuoted(latin1(line)) : words;
}

/** Some bytes, with copies of their properties, whose getters are too slow to call for each line. */
export interface Chunk {
  bytes: Uint8Array;
  buffer: ArrayBufferLike;
  byteOffset: number;
}

/** Adds the words from `start` up to the first LF, quote or the end, and gives that position. */
export function splitBare(chunk: Chunk, start: number, words: Uint8Array[]): number {
  const { bytes, buffer, byteOffset } = chunk;
  const { length } = bytes;
  for (let at = start;; at++) {
    const byte = at < length ? bytes[at] : LF;
    // Every space and quote is at or below this.
    if (byte > APOSTROPHE) continue;
    if (byte === QUOTE || byte === APOSTROPHE) return at;
    if (byte !== SPACE && byte !== CR && byte !== LF && byte !== TAB) continue;
    if (at > start) words.push(new Uint8Array(buffer, byteOffset + start, at - start));
    if (byte === LF) return at;
    start = at + 1;
  }
}

function splitQuoted(line: string): Uint8Array[] | undefined {
  const words: Uint8Array[] = [];
  for (WORD.lastIndex = line.search(/[^ \t\r\n]/); WORD.lastIndex < line.length;) {
    const match = WORD.exec(line);
    if (!match) return undefined;
    const [, bare, doubled = "", single = ""] = match;
    const quoted = doubled.replace(/\\(?:x([\da-fA-F]{2})|(.))/gs, unescape);
    words.push(Buffer.from(bare + quoted + single.replaceAll("\\'", "'"), "latin1"));
  }
  return words;
}
