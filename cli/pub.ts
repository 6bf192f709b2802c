import { Buffer } from "node:buffer";
import { Publisher } from "../publish/mod.ts";
import { type Command, defineCommand, UsageError, writeOut } from "./_command.ts";
import { URL_HELP, URL_OPTION, withClient } from "./_redis.ts";

const LF = 0x0a;
const CR = 0x0d;
const BOM = Buffer.from("\ufeff");
/** Redis disconnects a subscriber that is owed more than this, by default. */
const MAX_LINE_LENGTH = 32 * 1024 * 1024;
const MAX_IN_FLIGHT = 1000;

/** The lines that each read completes, as bytes: a message need not be text. */
async function* readLines(input: ReadableStream<Uint8Array>): AsyncGenerator<Uint8Array[]> {
  /** The start of a line whose end has not arrived, and its length. */
  let [parts, length]: [Uint8Array[], number] = [[], 0];
  let isFirst = true;
  function finish(): Uint8Array {
    let line = parts.length === 1 ? parts[0] : Buffer.concat(parts);
    if (isFirst && BOM.equals(line.subarray(0, BOM.length))) line = line.subarray(BOM.length);
    [parts, length, isFirst] = [[], 0, false];
    return line.at(-1) === CR ? line.subarray(0, -1) : line;
  }
  for await (const chunk of input.values({ preventCancel: true })) {
    const lines = [];
    for (let start = 0; start < chunk.length;) {
      const found = chunk.indexOf(LF, start);
      const end = found < 0 ? chunk.length : found;
      if ((length += end - start) > MAX_LINE_LENGTH) {
        throw new RangeError("it is longer than 32 MiB");
      }
      // A part that waits is copied, or a trickle of input would pin a read buffer for each byte.
      parts.push(found < 0 ? chunk.slice(start) : chunk.subarray(start, end));
      if (found >= 0) lines.push(finish());
      start = end + 1;
    }
    for (let at = 0; at < lines.length; at += MAX_IN_FLIGHT) {
      yield lines.slice(at, at + MAX_IN_FLIGHT);
    }
  }
  if (length > 0) yield [finish()];
}

async function publishLines(publisher: Publisher, channel: string): Promise<void> {
  let confirmed = 0;
  try {
    for await (const lines of readLines(Deno.stdin.readable)) {
      for (
        const result of await Promise.allSettled(
          lines.map((line) => publisher.publish(channel, line)),
        )
      ) {
        if (result.status === "rejected") throw result.reason;
        confirmed++;
      }
    }
  } catch (cause) {
    throw new Error(`Stopped at line ${confirmed + 1}: ${(cause as Error).message}`, { cause });
  }
}

/** The `pub` command. */
export const command: Command = defineCommand({
  usage: "pub [OPTIONS] CHANNEL [MESSAGE]",
  help: `
Publishes MESSAGE, and prints how many subscribers got it. With no MESSAGE, publishes each line of
standard input, in order, and prints nothing. It exits with 0 only if Redis confirmed every one.

Options:
${URL_HELP}

Examples:
  respire pub news 'Hello, world'
  tail -f app.log | respire pub logs`,
  options: URL_OPTION,
  async run({ url }, [channel, message, ...extra]) {
    if (channel === undefined) throw new UsageError("Name a CHANNEL");
    if (extra.length > 0) throw new UsageError("Give one MESSAGE: quote it if it has spaces");
    await withClient(url, (url, options) => new Publisher(url, options), async (publisher) => {
      if (message === undefined) await publishLines(publisher, channel);
      else await writeOut(`${await publisher.publish(channel, message)}\n`);
    });
  },
});
