const CHUNK_SIZE = 64 * 1024;

/** An open file, or standard input. */
export interface Source extends Disposable {
  /** What to call it in a message. */
  name: string;
  /** Its length in bytes, if it is a regular file. */
  size?: number;
  /** How many bytes have been read. */
  offset: number;
  /** Gives what has arrived, in a buffer of its own, or `undefined` at the end. */
  read(): Promise<Uint8Array | undefined>;
}

/** An error about a file, without the runtime's own mention of it. */
export class FileError extends Error {
  override name = "FileError";

  constructor(place: string, cause: unknown) {
    const message = cause instanceof Error ? cause.message : String(cause);
    super(`${place}: ${message.replace(/ \(os error \d+\).*/s, "")}`, { cause });
  }
}

/** Opens `path`, where `-` is standard input. */
export async function openSource(path: string): Promise<Source> {
  const name = path === "-" ? "standard input" : path;
  const fail = (cause: unknown) => Promise.reject(new FileError(name, cause));
  const file = path === "-" ? undefined : await Deno.open(path).catch(fail);
  const info = await file?.stat();
  const buffer = new Uint8Array(CHUNK_SIZE);
  const source: Source = {
    name,
    size: info?.isFile ? info.size : undefined,
    offset: 0,
    async read() {
      const length = await (file ?? Deno.stdin).read(buffer).catch(fail);
      source.offset += length ?? 0;
      return length === null ? undefined : buffer.slice(0, length);
    },
    [Symbol.dispose]: () => file?.close(),
  };
  return source;
}
