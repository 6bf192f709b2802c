import type { OutgoingMessage } from "./options.ts";

function checkPart(name: string, part: unknown): string | Uint8Array {
  if (typeof part === "string") return part;
  // The message may be written, or written again, after the caller has reused its buffer.
  if (part instanceof Uint8Array) return new Uint8Array(part);
  const seen = part === null ? "null" : typeof part;
  throw new TypeError(`Cannot publish: the ${name} must be a string or a Uint8Array, not ${seen}`);
}

/** Gives a message that nobody else can change. Throws a `TypeError` for parts of the wrong type. */
export function toMessage(channel: unknown, payload: unknown, sharded?: boolean): OutgoingMessage {
  return {
    channel: checkPart("channel", channel),
    payload: checkPart("payload", payload),
    sharded: sharded === true,
  };
}

/** Gives a value's JSON. Throws a `TypeError` if it has none. */
export function toJson(value: unknown): string {
  const json = JSON.stringify(value);
  if (json === undefined) throw new TypeError(`Cannot publish: ${typeof value} has no JSON form`);
  return json;
}

/** What a message counts for in a queue. */
export function sizeOf({ channel, payload }: OutgoingMessage): number {
  return channel.length + payload.length;
}

/** The command that publishes a message. */
export function toCommand({ channel, payload, sharded }: OutgoingMessage): (string | Uint8Array)[] {
  return [sharded ? "SPUBLISH" : "PUBLISH", channel, payload];
}
