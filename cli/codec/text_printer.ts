import { formatDouble } from "../../resp/_internal.ts";
import * as resp from "../../resp/mod.ts";
import type { Paint } from "../_command.ts";
import { escapeControls } from "../_escape.ts";
import type { Printer } from "./capture_reader.ts";
import type { Escapes, Output } from "./output.ts";

const NAMED_ESCAPES: Record<string, string> = {
  '"': '\\"',
  "\\": "\\\\",
  "\n": "\\n",
  "\r": "\\r",
  "\t": "\\t",
  "\b": "\\b",
  "\x07": "\\a",
};

const ESCAPES: Escapes = Array.from({ length: 256 }, (_, byte) => {
  const character = String.fromCharCode(byte);
  const hex = byte.toString(16).padStart(2, "0");
  return NAMED_ESCAPES[character] ?? (/[ -~]/.test(character) ? undefined : `\\x${hex}`);
});

/** By length: enough for the number and the mark of any element. */
const PADDING = Array.from({ length: 13 }, (_, length) => " ".repeat(length));

/** Prints values as `redis-cli` does on a terminal, but with every control character spelled out. */
export class TextPrinter implements Printer {
  readonly #out: Output;
  readonly #paint: Paint;

  constructor(out: Output, paint: Paint) {
    this.#out = out;
    this.#paint = paint;
  }

  value(value: resp.RespValue): void {
    this.#write(value, "");
    this.#out.ascii("\n");
  }

  annotation(text: string): void {
    this.#out.text(`${this.#paint("dim", `(annotation) ${text}`)}\n`);
  }

  /** Writes from where the line stands, starting later lines with `indent`, and ends no line. */
  #write(value: resp.RespValue, indent: string): void {
    const out = this.#out;
    if (value instanceof Uint8Array) {
      out.ascii('"');
      out.escaped(value, ESCAPES);
      out.ascii('"');
    } else if (Array.isArray(value)) this.#items("array", ")", value, indent);
    else if (typeof value === "string") out.text(escapeControls(value));
    else if (typeof value === "boolean") out.ascii(`(${value})`);
    else if (typeof value !== "object") out.ascii(`(integer) ${value}`);
    else if (value === null) out.ascii("(nil)");
    else if (value instanceof resp.RespPush) this.#items("push", ")", value.items, indent);
    else if (value instanceof resp.RespSet) this.#items("set", "~", value.items, indent);
    else if (value instanceof resp.RespMap) this.#entries("hash", "#", value, indent);
    else if (value instanceof resp.RespDouble) out.ascii(`(double) ${formatDouble(value.value)}`);
    else if (value instanceof resp.RespBigNumber) out.text(`(big number) ${value.value}`);
    else if (value instanceof resp.RespVerbatim) {
      out.text(value.text().split(/\r?\n/).map(escapeControls).join("\n"));
    } else if (value instanceof resp.RespAttributed) {
      this.#entries("attribute", "|", value.attributes, indent);
      out.ascii(`\n${indent}`);
      this.#write(value.value, indent);
    } else out.text(this.#paint("red", `(error) ${escapeControls(value.message)}`));
  }

  #items(kind: string, mark: string, items: resp.RespValue[], indent: string): void {
    if (items.length === 0) return this.#out.ascii(`(empty ${kind})`);
    const width = String(items.length).length;
    const inner = indent + PADDING[width + 2];
    for (let i = 0; i < items.length; i++) {
      this.#number(i, width, mark, indent);
      this.#write(items[i], inner);
    }
  }

  #entries(kind: string, mark: string, { entries }: resp.RespMap, indent: string): void {
    if (entries.length === 0) return this.#out.ascii(`(empty ${kind})`);
    const width = String(entries.length).length;
    const inner = indent + PADDING[width + 2];
    for (let i = 0; i < entries.length; i++) {
      this.#number(i, width, mark, indent);
      this.#write(entries[i][0], inner);
      this.#out.ascii(" => ");
      this.#write(entries[i][1], inner);
    }
  }

  /** Starts an element's line. It goes out in pieces, since joining them costs more than the rest. */
  #number(index: number, width: number, mark: string, indent: string): void {
    const out = this.#out;
    if (index > 0) {
      out.ascii("\n");
      out.ascii(indent);
    }
    const digits = String(index + 1);
    out.ascii(PADDING[width - digits.length]);
    out.ascii(digits);
    out.ascii(mark);
    out.ascii(" ");
  }
}
