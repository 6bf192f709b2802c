// Subscriptions as documents: in events, and in the subscription API.
import type { Presence, UpdateInit } from "../transport/mod.ts";
import { Refusal } from "./_refusal.ts";
import type { Access, Dialect } from "./auth/mod.ts";
import type { Pattern } from "./patterns/mod.ts";

export const JSON_LD_CONTEXT = { "@context": "https://mercure.rocks/" };

/** Each matcher repeats the payload, so a small request could otherwise store megabytes. */
const MAX_EVENTS_LENGTH = 2 ** 20;

/** One subscription. A subscriber's `data` in the transport is a list of these. */
export interface SubscriptionRecord extends Pattern {
  readonly payload?: unknown;
}

/** A new subscriber with a random name, and the events of its coming and going. */
export function toPresence(path: string, patterns: Pattern[], access?: Access): Presence {
  const id = `urn:uuid:${crypto.randomUUID()}`;
  const data: SubscriptionRecord[] = [];
  const joined: UpdateInit[] = [];
  const left: UpdateInit[] = [];
  let length = 0;
  for (const { type, pattern } of patterns) {
    const record = { type, pattern, payload: access?.payload(pattern) };
    const event = toEvent(path, id, record, true);
    length += event.data.length;
    if (length > MAX_EVENTS_LENGTH) {
      const message = `The subscriptions and their payloads are over ${MAX_EVENTS_LENGTH} bytes`;
      throw new Refusal(400, "subscriptions_too_large", message);
    }
    data.push(record);
    joined.push(event);
    left.push(toEvent(path, id, record, false));
  }
  return { id, data, joined, left };
}

function toEvent(path: string, subscriber: string, record: SubscriptionRecord, active: boolean) {
  const dialect = dialectOf(record);
  const document = { ...toDocument(path, subscriber, record, dialect), active };
  return {
    topics: [document.id],
    private: true,
    type: dialect === "1.0" ? "mercure" : "",
    data: JSON.stringify(dialect === "1.0" ? document : { ...JSON_LD_CONTEXT, ...document }),
  };
}

function dialectOf({ type }: Pattern): Dialect {
  return type === "uritemplate" ? "0.x" : "1.0";
}

/** The members are in the reader's dialect. `id` is in the subscription's own, as its events are. */
export function toDocument(
  path: string,
  subscriber: string,
  record: SubscriptionRecord,
  dialect: Dialect,
) {
  const { type, pattern, payload } = record;
  const matcher = dialectOf(record) === "1.0"
    ? `${type}/${escape(pattern)}`
    : escape(pattern).replaceAll("%20", "+");
  return {
    id: `${path}/subscriptions/${matcher}/${escape(subscriber)}`,
    ...dialect === "1.0"
      ? { type: "subscription", match_type: type, match: pattern }
      : { type: "Subscription", topic: pattern },
    subscriber,
    active: true,
    payload,
  };
}

/** Percent-encodes all but the unreserved characters, as RFC 6570 does. */
function escape(text: string): string {
  return encodeURIComponent(text)
    .replace(/[!'()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);
}
