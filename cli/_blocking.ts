// A parent such as Node.js may hand us a non-blocking pipe or terminal, where a write fails once the
// reader lags. Retrying is no cure: Deno may have kept part of the failed write, and would send it
// twice.
import { WriteStream } from "node:tty";

/** Takes some of the bytes, and says how many. */
type Writer = Pick<typeof Deno.stdout, "write" | "writeSync">;

const writers = new Map<number, { writer: Writer; stream?: WriteStream }>();

/** Standard output (1) or standard error (2), with writes that wait for the reader. */
export function blocking(fd: 1 | 2): Writer {
  return writers.getOrInsertComputed(fd, () => {
    const stdio = fd === 1 ? Deno.stdout : Deno.stderr;
    let stream: WriteStream;
    try {
      // As in Node.js, this puts a pipe or a socket in blocking mode.
      stream = new WriteStream(fd);
    } catch {
      // It refuses a file, which never fails in this way.
      return { writer: stdio };
    }
    if (!stdio.isTerminal()) return { writer: stdio, stream };
    // A terminal is opened anew instead, so only the stream's own writes block.
    const writeSync = (bytes: Uint8Array) => (stream.write(bytes.slice()), bytes.length);
    // Once the terminal has hung up, there is nobody to tell.
    stream.on("error", () => fd === 1 && Deno.exit(1));
    return { writer: { writeSync, write: (bytes) => Promise.resolve(writeSync(bytes)) }, stream };
  }).writer;
}
