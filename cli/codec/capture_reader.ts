import { Buffer } from "node:buffer";
import { Collector, LF, quote } from "../../resp/_internal.ts";
import {
  RespDecoder,
  type RespDecoderOptions,
  RespProtocolError,
  type RespValue,
} from "../../resp/mod.ts";
import { isCommandName } from "./command_names.ts";
import { splitWords } from "./split_words.ts";

/** Takes what a capture holds, in order. */
export interface Printer {
  value(value: RespValue): void;
  annotation(text: string): void;
}

export interface CaptureOptions extends RespDecoderOptions {
  /** Whether a line is an inline command even when its first word names none that we know. */
  anyInline?: boolean;
}

/** Redis's own limit on an inline command. */
const MAX_LINE_LENGTH = 64 * 1024;
const BOM = "\xef\xbb\xbf";

/** By byte: whether, between values, it starts a line that the decoder would not take. */
const STARTS_LINE = Array.from({ length: 256 }, (_, byte) => {
  return /[a-zA-Z# \t\r\n"'\xef]/.test(String.fromCharCode(byte));
});

/**
 * Reads RESP, and the plain lines that Redis allows between values: inline commands, blank lines
 * and the annotations of an append-only file. Bad input throws a `RespProtocolError`.
 */
export class CaptureReader {
  /** Whether anything has been printed. */
  hasPrinted = false;
  readonly #printer: Printer;
  readonly #anyInline: boolean;
  readonly #decoder: RespDecoder;
  /** How many bytes came before the chunk being read. */
  #passed = 0;
  /** Whether the decoder holds the start of a value. If so, `#line` is empty. */
  #inValue = false;
  readonly #line = new Collector();

  constructor(printer: Printer, { anyInline = false, ...limits }: CaptureOptions) {
    this.#printer = printer;
    this.#anyInline = anyInline;
    this.#decoder = new RespDecoder({ ...limits, copy: false });
  }

  /** Prints all that `chunk` completes. The chunk must not be changed afterwards. */
  push(chunk: Uint8Array): void {
    for (let at = 0; at < chunk.length;) {
      const inLine = this.#line.length > 0 || (!this.#inValue && STARTS_LINE[chunk[at]]);
      at = inLine ? this.#readLine(chunk, at) : this.#readValues(chunk, at);
    }
    this.#passed += chunk.length;
  }

  /** Throws if the input stopped inside a value or a line. */
  end(): void {
    if (this.#inValue) this.#decoder.end();
    const start = this.#passed - this.#line.length;
    const line = this.#takeLine(start);
    if (/^[ \t\r]*$/.test(line)) return;
    if (!line.startsWith("#")) this.#checkName(line, start);
    const reason = `the input ends with no line break after the line that starts at byte ${start}`;
    throw new RespProtocolError("truncated", this.#passed, reason);
  }

  /** Reads up to a plain line or the end of the chunk, and gives that position. */
  #readValues(chunk: Uint8Array, at: number): number {
    const decoder = this.#decoder;
    if (!this.#inValue) decoder.reset(this.#passed + at);
    decoder.provide(chunk.subarray(at));
    do {
      const value = decoder.parse();
      this.#inValue = value === undefined;
      if (value === undefined) return chunk.length;
      this.#printer.value(value);
      this.hasPrinted = true;
      at = decoder.offset - this.#passed;
    } while (at < chunk.length && !STARTS_LINE[chunk[at]]);
    return at;
  }

  /** Reads up to the end of the line or of the chunk, and gives that position. */
  #readLine(chunk: Uint8Array, at: number): number {
    const start = this.#passed + at - this.#line.length;
    const end = chunk.indexOf(LF, at) + 1 || chunk.length;
    this.#line.append(chunk.subarray(at, end), MAX_LINE_LENGTH);
    if (this.#line.length > MAX_LINE_LENGTH) {
      this.#checkName(this.#takeLine(start), start);
      const reason = `the inline command is longer than the ${MAX_LINE_LENGTH} bytes Redis allows`;
      throw new RespProtocolError("limit", start, reason);
    }
    if (chunk[end - 1] === LF) this.#onLine(this.#takeLine(start), start);
    return end;
  }

  /** Gives the line with one byte in each character. */
  #takeLine(start: number): string {
    const line = Buffer.from(this.#line.take()).toString("latin1");
    if (start !== 0 || !line.startsWith(BOM)) return line;
    if (line.length === BOM.length || STARTS_LINE[line.charCodeAt(BOM.length)]) {
      return line.slice(BOM.length);
    }
    throw new RespProtocolError("malformed", 0, "a text editor has added a byte order mark");
  }

  #onLine(line: string, start: number): void {
    if (/^[ \t\r]*\n$/.test(line)) return;
    const annotation = /^#(\w+:[ -~]*)\r?\n$/.exec(line)?.[1];
    if (annotation) this.#printer.annotation(annotation);
    else if (line === "#t\r\n" || line === "#f\r\n") this.#printer.value(line[1] === "t");
    else if (line.startsWith("#")) refuse(line, start, "a boolean or an annotation");
    else {
      this.#checkName(line, start);
      const words = splitWords(line) ?? refuse(line, start, "balanced quotes in an inline command");
      this.#printer.value(words.map((word) => Buffer.from(word, "latin1")));
    }
    this.hasPrinted = true;
  }

  #checkName(line: string, start: number): void {
    const name = /^[ \t\r]*["']?([\w.-]+)["']?(?:[ \t\r\n]|$)/.exec(line)?.[1];
    if (!name || / HTTP\/\d\.\d\r\n$/.test(line)) refuse(line, start, "a value or a command");
    if (this.#anyInline || isCommandName(name)) return;
    refuse(line, start, "a value or a known command (--any-inline takes any name)");
  }
}

function refuse(line: string, start: number, wanted: string): never {
  const found = quote(Buffer.from(line, "latin1"));
  throw new RespProtocolError("malformed", start, `expected ${wanted}, found ${found}`);
}
