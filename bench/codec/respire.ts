// Respire's decoder, in each way that it is measured. As a program: respire.ts NAME FILE...
import { RespDecoder, RespDecoderStream, type RespValue } from "@respire/respire/resp";
import { measure } from "./measure.mjs";

export type Decode = (chunks: Uint8Array[], onValue: (value: RespValue) => void) => unknown;

function decodeAll(copy: boolean): Decode {
  return (chunks, onValue) => {
    const decoder = new RespDecoder({ copy });
    for (const chunk of chunks) {
      decoder.provide(chunk);
      for (let value; (value = decoder.parse()) !== undefined;) onValue(value);
    }
    decoder.end();
  };
}

export const RESPIRE: Record<string, Decode> = {
  "RespDecoder": decodeAll(false),
  "RespDecoder, copy": decodeAll(true),
  "RespDecoderStream": async (chunks, onValue) => {
    const values = ReadableStream.from(chunks).pipeThrough(new RespDecoderStream({ copy: false }));
    for await (const value of values) onValue(value);
  },
};

if (import.meta.main) await measure(RESPIRE[Deno.args[0]], Deno.args.slice(1));
