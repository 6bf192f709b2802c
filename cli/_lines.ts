import { Input, LF } from "../resp/_internal.ts";
import type { Source } from "./_source.ts";

/**
 * The lines that each read completes, without their LF, and as bytes: a line need not be text. The
 * last needs no LF. One that is too long throws, after those before it.
 */
export async function* readLines(source: Source, maxMiB: number): AsyncGenerator<Uint8Array[]> {
  const input = new Input();
  const most = maxMiB * 1024 * 1024 + 1;
  for (let ended = false, inLine = false; !ended;) {
    let chunk = await source.read();
    ended = chunk === undefined;
    if (ended && !inLine) return;
    chunk ??= Uint8Array.of(LF);
    inLine = chunk.at(-1) !== LF;
    input.push(chunk);
    const lines = [];
    let line;
    while ((line = input.readLine(most))?.at(-1) === LF) lines.push(line!.subarray(0, -1));
    yield lines;
    if (line) throw new RangeError(`it is longer than ${maxMiB} MiB`);
  }
}
