import { RespDecoder, type RespDecoderOptions } from "./decoder.ts";
import type { RespValue } from "./values.ts";

/**
 * Gives one array for each chunk: the values that it completes, which may be none.
 *
 * A failing stream discards its queue. With the default high-water mark of 0, `transform` runs only
 * while a read waits, so the batch before an error goes straight to that read and is never queued.
 */
export function batchTransformer(
  options?: RespDecoderOptions,
): Transformer<Uint8Array, RespValue[]> {
  const decoder = new RespDecoder(options);
  return {
    transform(chunk, controller) {
      decoder.provide(chunk);
      const batch: RespValue[] = [];
      try {
        for (let value; (value = decoder.parse()) !== undefined;) batch.push(value);
      } finally {
        controller.enqueue(batch);
      }
    },
    flush: () => decoder.end(),
  };
}

/** Decodes each chunk into one array, perhaps empty. Values before an error arrive before it. */
export function decodeBatches(
  options?: RespDecoderOptions,
): TransformStream<Uint8Array, RespValue[]> {
  return new TransformStream(batchTransformer(options));
}
