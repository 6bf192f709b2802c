import { Buffer, isUtf8 } from "node:buffer";
import { formatDouble } from "../../resp/_internal.ts";
import * as resp from "../../resp/mod.ts";
import type { Printer } from "./capture_reader.ts";
import { type Escapes, hex, type Output } from "./output.ts";

const DELETE = 0x7f;
/** In UTF-8, the controls U+0080 to U+009F are this byte and then their own code. */
const C1_LEAD = 0xc2;
const LAST_C1 = 0x9f;
/** A multiple of three, so that the pieces of base64 join with no padding between them. */
const BASE64_STRIDE = 48 * 1024;
/** Up to this length, a loop finds ASCII sooner than a call into the runtime does. */
const SHORT_BULK = 128;

const ESCAPES: Escapes = Array.from({ length: 256 }, (_, byte) => {
  if (byte === DELETE) return "\\u007f";
  const escape = JSON.stringify(String.fromCharCode(byte)).slice(1, -1);
  return escape.length > 1 ? escape : undefined;
});

/** Prints one JSON value a line. json_value.ts reads the same form back. */
export class JsonPrinter implements Printer {
  readonly #out: Output;

  constructor(out: Output) {
    this.#out = out;
  }

  value(value: resp.RespValue): void {
    this.#write(value);
    this.#out.ascii("\n");
  }

  annotation(text: string): void {
    this.#tagged("annotation", Buffer.from(text));
    this.#out.ascii("\n");
  }

  #write(value: resp.RespValue): void {
    if (value instanceof Uint8Array) this.#bulk(value);
    else if (Array.isArray(value)) this.#array(value);
    else if (typeof value === "string") this.#simple(value);
    else if (typeof value === "bigint") this.#out.ascii(`{"integer":"${value}"}`);
    else if (typeof value !== "object" || value === null) this.#out.ascii(String(value));
    else if (value instanceof resp.RespPush) this.#tagged("push", value.items);
    else if (value instanceof resp.RespSet) this.#tagged("set", value.items);
    else if (value instanceof resp.RespMap) this.#tagged("map", value.entries);
    else if (value instanceof resp.RespDouble) this.#double(value.value);
    else if (value instanceof resp.RespBigNumber) this.#out.text(`{"big_number":"${value.value}"}`);
    else if (value instanceof resp.RespVerbatim) {
      this.#tagged("verbatim", [Buffer.from(value.format), value.bytes]);
    } else if (value instanceof resp.RespAttributed) {
      this.#tagged("attributed", [value.attributes.entries, value.value]);
    } else if (value.blob) this.#tagged("blob_error", value.blob);
    else this.#tagged("error", Buffer.from(value.message));
  }

  #tagged(tag: string, content: resp.RespValue): void {
    this.#out.ascii(`{"${tag}":`);
    this.#write(content);
    this.#out.ascii("}");
  }

  #simple(text: string): void {
    if (!/^\w{0,32}$/.test(text)) return this.#tagged("simple", Buffer.from(text));
    this.#out.ascii('{"simple":"');
    this.#out.ascii(text);
    this.#out.ascii('"}');
  }

  #array(items: resp.RespValue[]): void {
    this.#out.ascii("[");
    for (let i = 0; i < items.length; i++) {
      if (i > 0) this.#out.ascii(",");
      this.#write(items[i]);
    }
    this.#out.ascii("]");
  }

  #double(value: number): void {
    const text = formatDouble(value);
    this.#out.ascii(Number.isFinite(value) ? `{"double":${text}}` : `{"double":"${text}"}`);
  }

  #bulk(bytes: Uint8Array): void {
    const out = this.#out;
    const isPlain = isShortAscii(bytes);
    if (!isPlain && !isUtf8(bytes)) return this.#base64(bytes);
    out.ascii('"');
    let start = 0;
    // JSON allows the C1 controls as they are, but a terminal would obey them.
    for (let at = 0; !isPlain && (at = bytes.indexOf(C1_LEAD, at) + 1) > 0;) {
      if (bytes[at] > LAST_C1) continue;
      out.escaped(bytes, ESCAPES, start, at - 1);
      out.ascii(`\\u00${hex(bytes[at])}`);
      start = at + 1;
    }
    out.escaped(bytes, ESCAPES, start);
    out.ascii('"');
  }

  #base64(bytes: Uint8Array): void {
    this.#out.ascii('{"base64":"');
    for (let at = 0; at < bytes.length; at += BASE64_STRIDE) {
      this.#out.text(bytes.subarray(at, at + BASE64_STRIDE).toBase64());
    }
    this.#out.ascii('"}');
  }
}

function isShortAscii(bytes: Uint8Array): boolean {
  if (bytes.length > SHORT_BULK) return false;
  let bits = 0;
  for (let i = 0; i < bytes.length; i++) bits |= bytes[i];
  return bits < 0x80;
}
