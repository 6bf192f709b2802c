import { matches } from "../transport/_internal.ts";
import type { SubscriberInfo } from "../transport/mod.ts";
import type { Context } from "./_context.ts";
import type { Exchange, Reply } from "./_exchange.ts";
import type { Attempt } from "./_gate.ts";
import { toHeader } from "./_header_text.ts";
import { JSON_LD_CONTEXT, type SubscriptionRecord, toDocument } from "./_presence.ts";
import { quote } from "./_quote.ts";
import { Refusal } from "./_refusal.ts";
import type { Site } from "./_sites.ts";
import type { Dialect } from "./auth/mod.ts";

const TYPES = ["exact", "urlpattern"];

/** What a URL selects. An absent member selects all. */
interface Selection {
  type?: string;
  pattern?: string;
  subscriber?: string;
}

/** Answers a GET under the hub's `/subscriptions`. */
export async function listSubscriptions(
  hub: Context,
  exchange: Exchange,
  site: Site,
): Promise<Reply> {
  const { path, query } = exchange;
  const segments = path.slice(hub.settings.path.length).split("/").slice(2);
  const told = hub.gate.compatibility ? dialectOfPath(segments) : "1.0";
  const attempt: Attempt = { exchange, site, role: "subscriber", dialect: told };
  const client = await hub.gate.admit(attempt);
  if (!client) throw hub.gate.missing(attempt);
  const dialect = told ?? client.access.dialect;

  const topics = dialect === "0.x" && query ? [path, `${path}?${query}`] : [path];
  if (!client.access.subscribe.some((grant) => topics.some((topic) => matches(grant, topic)))) {
    throw hub.gate.notGranted({ ...attempt, dialect }, path);
  }

  const selection = toSelection(segments, dialect);
  const { lastEventId, subscribers } = await hub.transport.getSubscribers();
  const subscriptions = select(subscribers, selection)
    .map(([id, record]) => toDocument(hub.settings.path, id, record, dialect));
  const single = selection.subscriber !== undefined;
  if (single && subscriptions.length === 0) {
    throw new Refusal(404, "unknown_subscription", "There is no such subscription");
  }

  const headers = toHeaders(hub.settings.path, lastEventId, dialect);
  const known = exchange.header("if-none-match")?.split(",") ?? [];
  if (known.some((tag) => tag.trim().replace(/^W\//, "") === headers["ETag"])) {
    return { status: 304, headers };
  }
  const type = dialect === "1.0" ? "subscriptions" : "Subscriptions";
  const document = single ? subscriptions[0] : { id: path, type, subscriptions };
  const body = dialect === "1.0"
    ? document
    : { ...JSON_LD_CONTEXT, ...document, lastEventID: lastEventId };
  return { status: 200, headers, body: JSON.stringify(body) };
}

/** `undefined` if the path is one of both dialects. */
function dialectOfPath(segments: string[]): Dialect | undefined {
  if (segments.length > 2) return "1.0";
  if (segments.length === 0) return undefined;
  if (segments.length === 1 || !TYPES.includes(segments[0])) return "0.x";
  return /^urn(:|%3A)uuid/i.test(segments[1]) ? undefined : "1.0";
}

function toSelection(segments: string[], dialect: Dialect): Selection {
  if (segments.length === 0) return {};
  if (dialect === "0.x") {
    const [pattern, subscriber] = segments.map((segment) => unescape(segment.replaceAll("+", " ")));
    return { type: "uritemplate", pattern, subscriber };
  }
  if (segments.length === 1 || segments.length > 3) {
    const message = "The path must end in /subscriptions[/{match_type}/{match}[/{subscriber}]]";
    throw new Refusal(404, "unknown_subscription", message);
  }
  const [type, pattern, subscriber] = segments.map(unescape);
  if (TYPES.includes(type)) return { type, pattern, subscriber };
  const message = `${quote(type)} is no matcher type; use exact or urlpattern`;
  throw new Refusal(400, "unknown_matcher_type", message);
}

function unescape(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    throw new Refusal(400, "bad_encoding", "The path must be percent-encoded UTF-8");
  }
}

function select(
  subscribers: readonly SubscriberInfo[],
  { type, pattern, subscriber }: Selection,
): [string, SubscriptionRecord][] {
  const found: [string, SubscriptionRecord][] = [];
  for (const { id, data } of subscribers) {
    // An application may register subscribers of its own, with any data, on the same transport.
    if (!Array.isArray(data) || (subscriber !== undefined && id !== subscriber)) continue;
    for (const record of data) {
      if (typeof record?.pattern !== "string") continue;
      if (!type || (record.type === type && record.pattern === pattern)) found.push([id, record]);
    }
  }
  return found;
}

function toHeaders(path: string, lastEventId: string, dialect: Dialect): Record<string, string> {
  const tag = lastEventId.toWellFormed().replace(/[^!#-+\--~]/gu, encodeURIComponent);
  const link = `<${path}>; rel="mercure"`;
  const shared = { "Cache-Control": "private, no-cache, must-revalidate" };
  if (dialect === "0.x") {
    return { ...shared, "Content-Type": "application/ld+json", "ETag": tag, "Link": link };
  }
  const cursor = toHeader(lastEventId).replace(/["\\]/g, "\\$&");
  return {
    ...shared,
    "Content-Type": "application/json",
    "ETag": `"${tag}"`,
    "Link": `${link}; last-event-id="${cursor}"; type="mercure"; content-type="application/json"`,
  };
}
