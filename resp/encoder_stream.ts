import { encode, protocolOf, type RespEncoderOptions } from "./encode.ts";
import type { RespValue } from "./values.ts";

/**
 * Turns a stream of values into a stream of bytes, one chunk a value. A value that
 * {@linkcode encode} refuses fails the stream.
 *
 * @example
 * ```ts
 * import { RespEncoderStream } from "@respire/respire/resp";
 * import { strictEqual } from "node:assert/strict";
 *
 * const bytes = ReadableStream.from(["OK", 7]).pipeThrough(new RespEncoderStream());
 * strictEqual(await new Response(bytes).text(), "+OK\r\n:7\r\n");
 * ```
 */
export class RespEncoderStream extends TransformStream<RespValue, Uint8Array<ArrayBuffer>> {
  /** Throws a `RangeError` if `protocol` is neither 2 nor 3. */
  constructor(options?: RespEncoderOptions) {
    const checked = { protocol: protocolOf(options) };
    super({ transform: (value, controller) => controller.enqueue(encode(value, checked)) });
  }
}
