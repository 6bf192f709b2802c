import { escapeControls } from "../_escape.ts";

const CHUNK_SIZE = 64 * 1024;

/** An open file, or standard input. */
export interface Source extends Disposable {
  /** What to call it in a message. */
  name: string;
  /** Its length in bytes, if it is a regular file. */
  size?: number;
  /** Gives what has arrived, in a buffer of its own, or `undefined` at the end. */
  read(): Promise<Uint8Array | undefined>;
}

/** An error about a file. Names and causes may come from the input, so they are made printable. */
export function fileError(name: string, cause: unknown): Error {
  const message = cause instanceof Error ? cause.message : String(cause);
  return new Error(escapeControls(`${name}: ${message.replace(/ \(os error \d+\).*/s, "")}`), {
    cause,
  });
}

/** Opens `path`, where `-` is standard input. */
export async function openSource(path: string): Promise<Source> {
  const name = path === "-" ? "standard input" : path;
  const fail = (cause: unknown) => Promise.reject(fileError(name, cause));
  const file = path === "-" ? undefined : await Deno.open(path).catch(fail);
  const info = await file?.stat();
  const buffer = new Uint8Array(CHUNK_SIZE);
  return {
    name,
    size: info?.isFile ? info.size : undefined,
    async read() {
      const length = await (file ?? Deno.stdin).read(buffer).catch(fail);
      return length === null ? undefined : buffer.slice(0, length);
    },
    [Symbol.dispose]: () => file?.close(),
  };
}
