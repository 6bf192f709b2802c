import type { HubEvent } from "../hub/mod.ts";
import { writeErr } from "./_command.ts";

/** Clients' text reaches some fields, and must not make a line of any length. */
const MAX_FIELD_LENGTH = 2000;
// JSON leaves these as they are, but terminals act on them and some readers end a line at them.
const UNSAFE = /[\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]/g;

function describe(_key: string, value: unknown): unknown {
  if (value instanceof Error) value = value.message;
  if (typeof value !== "string" || value.length <= MAX_FIELD_LENGTH) return value;
  return `${value.slice(0, MAX_FIELD_LENGTH)}…`;
}

/** Writes one JSON line to standard error, with Caddy's names for the level, time and message. */
export function log(level: "info" | "warn" | "error", msg: string, fields: object = {}): void {
  const line = JSON.stringify({ level, ts: Date.now() / 1000, msg, ...fields }, describe);
  const escape = (character: string) =>
    `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  writeErr(`${line.replace(UNSAFE, escape)}\n`);
}

/** Logs what the hub reports. */
export function logHubEvent(event: HubEvent): void {
  if (event.kind === "refused") {
    const { kind, message, ...fields } = event;
    log(event.reason === "legacy_request" ? "warn" : "info", message, { event: kind, ...fields });
  } else if (event.kind === "error") {
    log("error", "The hub met an error", { event: event.kind, error: event.error });
  } else {
    const { kind, ...fields } = event;
    const msg = kind === "gap"
      ? "A subscriber may have missed updates"
      : "A subscriber was cut off";
    log("warn", msg, { event: kind, ...fields });
  }
}
