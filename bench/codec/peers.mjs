// The JavaScript peers. Both give bulk strings as views of the chunk, like `copy: false`.
import { Buffer } from "node:buffer";

function fail(error) {
  throw error;
}

/** By name: the module to load, and a function from its exports to `decode(chunks, onValue)`. */
export const PEERS = {
  "redis-parser": {
    module: "redis-parser",
    adapt: (Parser) => (chunks, returnReply) => {
      const parser = new Parser({ returnBuffers: true, returnReply, returnError: fail });
      for (const chunk of chunks) parser.execute(chunk);
    },
  },
  "@redis/client": {
    module: "@redis/client/dist/lib/RESP/decoder.js",
    adapt: ({ Decoder, RESP_TYPES }) => (chunks, onReply) => {
      const mapping = { [RESP_TYPES.BLOB_STRING]: Buffer };
      const getTypeMapping = () => mapping;
      const decoder = new Decoder({ onReply, onErrorReply: fail, onPush: fail, getTypeMapping });
      for (const chunk of chunks) decoder.write(chunk);
    },
  },
};
