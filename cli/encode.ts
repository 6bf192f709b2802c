import { Input, LF, RespWriter, writeValue } from "../resp/_internal.ts";
import { type Command, defineCommand, UsageError, writeOut } from "./_command.ts";
import { escapeControls } from "./_escape.ts";
import { toAnnotation, toValue } from "./codec/json_value.ts";
import { Progress } from "./codec/progress.ts";
import { fileError, openSource } from "./codec/source.ts";

/** Just under the longest string that V8 can hold. */
const MAX_LINE_LENGTH = 500 * 1024 * 1024;

interface Settings {
  protocol: 2 | 3;
  annotations: boolean;
}

// It drops a byte order mark from any line, as happens where files were joined.
const utf8 = new TextDecoder("utf-8", { fatal: true });

export const command: Command = defineCommand({
  usage: "encode [OPTIONS] [FILE...]",
  help: `
Turn JSON lines, as "respire decode --format json" prints them, back into RESP.
A command is an array of strings. With no FILE, or with -, read standard input.

Options:
      --protocol 2|3  Write a null as RESP2 does (default), or as RESP3 does
      --annotations   Keep an append-only file's annotations, which a server would refuse

Examples:
  echo '["SET","greeting","hello"]' | respire encode | redis-cli --pipe
  respire decode --format json appendonly.aof | grep -v FLUSHALL | respire encode > new.aof
`,
  options: {
    protocol: { type: "string", default: "2" },
    annotations: { type: "boolean", default: false },
  },
  async run({ protocol, annotations }, operands) {
    if (protocol !== "2" && protocol !== "3") {
      throw new UsageError(`--protocol takes 2 or 3, not ${JSON.stringify(protocol)}`);
    }
    for (const path of operands.length > 0 ? operands : ["-"]) {
      await encodeFile(path, { protocol: protocol === "2" ? 2 : 3, annotations });
    }
  },
});

async function encodeFile(path: string, settings: Settings): Promise<void> {
  using source = await openSource(path);
  using progress = new Progress(source);
  const input = new Input();
  const writer = new RespWriter();
  let number = 1;
  let chunk: Uint8Array | undefined;
  do {
    chunk = await source.read();
    // The last line may have no line break of its own.
    input.push(chunk ?? Uint8Array.of(LF));
    try {
      for (let line; (line = input.readLine(MAX_LINE_LENGTH)); number++) {
        encodeLine(writer, line, settings);
      }
    } catch (cause) {
      throw fileError(`${source.name}, line ${number}`, cause);
    } finally {
      progress.makeWay();
      await writeOut(forStdout(writer.take()));
    }
    progress.advance(chunk?.length ?? 0);
  } while (chunk);
}

function encodeLine(writer: RespWriter, line: Uint8Array, settings: Settings): void {
  const text = readText(line).trim();
  if (text === "") return;
  const json = parseJson(text);
  // Most lines are commands, and these need no buffer for each word.
  if (isCommand(json)) return writer.command(json);
  const annotation = toAnnotation(json);
  if (annotation === undefined) writeValue(writer, toValue(json), settings.protocol);
  else if (settings.annotations) writer.line("#".charCodeAt(0), annotation);
}

function isCommand(json: unknown): json is string[] {
  return Array.isArray(json) && json.length > 0 &&
    json.every((word) => typeof word === "string" && word.isWellFormed());
}

function readText(line: Uint8Array): string {
  if (line.at(-1) !== LF) throw new RangeError(`the line is over ${MAX_LINE_LENGTH} bytes long`);
  try {
    return utf8.decode(line);
  } catch (cause) {
    throw new TypeError("the text is not UTF-8: save the file as UTF-8", { cause });
  }
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (cause) {
    let reason = (cause as Error).message;
    if (text.includes("\0")) reason = "the text is binary or UTF-16: save the file as UTF-8";
    else if (text.includes("\r")) reason = "lines end in CR alone: save the file with LF or CRLF";
    throw new SyntaxError(`expected one JSON value a line, such as ["GET","k"]; ${reason}`, {
      cause,
    });
  }
}

/** Pipes and files get the bytes themselves. A terminal gets its control bytes spelled out. */
function forStdout(bytes: Uint8Array): Uint8Array | string {
  if (!Deno.stdout.isTerminal()) return bytes;
  return new TextDecoder().decode(bytes).split("\r\n").map(escapeControls).join("\\r\\n\n");
}
