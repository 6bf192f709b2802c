// Runs one command on a server, for setting a scene and checking on it.
import { encodeCommand, RespDecoderStream, RespError } from "../../resp/mod.ts";

function toText(value) {
  if (value instanceof RespError) throw value;
  if (value instanceof Uint8Array) return new TextDecoder().decode(value);
  return Array.isArray(value) ? value.map(toText) : value;
}

/** Gives the reply with bulk strings as text. `server` has a `port`, and perhaps a `password`. */
export async function cli(server, ...args) {
  const conn = await Deno.connect({ hostname: "127.0.0.1", port: server.port });
  const commands = server.password ? [["AUTH", server.password], args] : [args];
  const writer = conn.writable.getWriter();
  for (const command of commands) await writer.write(encodeCommand(command.map(String)));
  let replies = 0;
  try {
    for await (const reply of conn.readable.pipeThrough(new RespDecoderStream())) {
      const value = toText(reply);
      if (++replies === commands.length) return value;
    }
    throw new Error(`The server closed the connection on ${args[0]}`);
  } finally {
    await writer.close().catch(() => {});
  }
}
