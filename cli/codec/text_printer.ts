import { formatDouble } from "../../resp/_internal.ts";
import * as resp from "../../resp/mod.ts";
import type { Paint } from "../_command.ts";
import { escapeControls } from "../_escape.ts";
import type { Printer } from "./capture_reader.ts";
import { type Escapes, hex, type Output } from "./output.ts";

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
  return NAMED_ESCAPES[character] ?? (/[ -~]/.test(character) ? undefined : `\\x${hex(byte)}`);
});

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
    this.#numbered(kind, mark, items.length, indent, (i, inner) => this.#write(items[i], inner));
  }

  #entries(kind: string, mark: string, { entries }: resp.RespMap, indent: string): void {
    this.#numbered(kind, mark, entries.length, indent, (i, inner) => {
      this.#write(entries[i][0], inner);
      this.#out.ascii(" => ");
      this.#write(entries[i][1], inner);
    });
  }

  #numbered(
    kind: string,
    mark: string,
    length: number,
    indent: string,
    writeItem: (index: number, indent: string) => void,
  ): void {
    if (length === 0) return this.#out.ascii(`(empty ${kind})`);
    const width = String(length).length;
    const inner = indent + " ".repeat(width + 2);
    for (let i = 0; i < length; i++) {
      if (i > 0) this.#out.ascii(`\n${indent}`);
      this.#out.ascii(`${String(i + 1).padStart(width)}${mark} `);
      writeItem(i, inner);
    }
  }
}
