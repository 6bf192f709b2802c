import type { HubEvent } from "../hub/mod.ts";
import { writeErr } from "./_command.ts";
import { toJsonLine } from "./_escape.ts";

/** Clients' text reaches some fields, and must not make a line of any length. */
const MAX_FIELD_LENGTH = 2000;
const LEGACY_FIX = 'To accept 0.x, add "protocol_version_compatibility 8" to the mercure block ' +
  "or to MERCURE_EXTRA_DIRECTIVES";

function describe(_key: string, value: unknown): unknown {
  if (value instanceof Error) value = value.message;
  if (typeof value !== "string" || value.length <= MAX_FIELD_LENGTH) return value;
  return `${value.slice(0, MAX_FIELD_LENGTH)}…`;
}

/** Writes one JSON line to standard error, with Caddy's names for the level, time and message. */
export function log(level: "info" | "warn" | "error", msg: string, fields: object = {}): void {
  writeErr(toJsonLine({ level, ts: Date.now() / 1000, msg, ...fields }, describe));
}

/** Logs what the hub reports. */
export function logHubEvent(event: HubEvent): void {
  if (event.kind === "refused") {
    const { kind, message, ...fields } = event;
    if (event.reason !== "legacy_request") log("info", message, { event: kind, ...fields });
    else log("warn", `${message}. ${LEGACY_FIX}`, { event: kind, ...fields });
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
