// Judges a recorded history against the transport's promise. It knows only what clients saw.
//
// history.updates: { key, publisher, topic, audience, sentAt, id }, each publisher's in the order in
//   which it sent them. `id` is the acknowledged ID, if any. `audience` is set if it is private.
// history.subscribers: { name, topic, user, items }. An item is { key, id, epoch } or { gapAt }.
// history.firstLossAt: when Redis first lost or dropped data. Before that, only links failed.

const wants = ({ topic }, update) => topic === "*" || topic === update.topic;
const mayRead = ({ user }, update) => update.audience === undefined || update.audience === user;

/** The stretches of a subscriber's items between gaps. */
function segmentsOf({ items }) {
  const segments = [[]];
  for (const item of items) {
    if ("gapAt" in item) segments.push([]);
    else segments.at(-1).push(item);
  }
  return segments;
}

function* strays(history, subscriber, byKey) {
  for (const item of subscriber.items) {
    if ("gapAt" in item) {
      if (item.gapAt < history.firstLossAt) yield ["false gap", `at ${item.gapAt}`];
    } else if (!byKey.has(item.key) || !wants(subscriber, byKey.get(item.key))) {
      yield ["stray", item.key];
    } else if (!mayRead(subscriber, byKey.get(item.key))) {
      yield ["leak", item.key];
    }
  }
}

function* duplicates(segments) {
  for (const segment of segments) {
    const seen = new Set();
    for (const { key } of segment) {
      if (seen.has(key)) yield ["duplicate", key];
      seen.add(key);
    }
  }
}

function* losses(history, subscriber, segments) {
  const owed = history.updates
    .filter((update) => update.id && wants(subscriber, update) && mayRead(subscriber, update));
  // A gap excuses only what was sent before the subscriber heard of it.
  const lastGapAt = subscriber.items.findLast((item) => "gapAt" in item)?.gapAt ?? -Infinity;
  const received = new Set(subscriber.items.map((item) => item.id));
  for (const { id, key, sentAt } of owed) {
    if (!received.has(id) && sentAt > lastGapAt) yield ["loss", key];
  }

  // And only at its own place: between gaps, each publisher's updates come with none left out.
  const ranks = new Map();
  for (const [publisher, updates] of Map.groupBy(owed, (update) => update.publisher)) {
    updates.forEach(({ id }, rank) => ranks.set(id, { publisher, rank }));
  }
  for (const [i, segment] of segments.entries()) {
    const last = new Map();
    for (const { id, key } of segment) {
      if (!ranks.has(id)) continue;
      const { publisher, rank } = ranks.get(id);
      const before = last.get(publisher) ?? (i === 0 ? -1 : rank - 1);
      if (rank > before + 1) yield ["loss", `before ${key}`];
      if (rank < before) yield ["order", `${key} came after its publisher's later update`];
      last.set(publisher, rank);
    }
  }
}

/** How many updates cannot be put in one order that agrees with every subscriber. */
function unordered(history) {
  const nodes = new Map();
  // An update that was lost with an epoch may be stored again, elsewhere in the next.
  const nodeOf = ({ epoch, id }) =>
    nodes.getOrInsertComputed(`${epoch} ${id}`, () => ({ waits: 0, next: [] }));
  for (const segment of history.subscribers.flatMap(segmentsOf)) {
    for (let i = 1; i < segment.length; i++) {
      nodeOf(segment[i - 1]).next.push(nodeOf(segment[i]));
      nodeOf(segment[i]).waits++;
    }
  }
  const placed = [...nodes.values()].filter((node) => node.waits === 0);
  for (const node of placed) {
    for (const next of node.next) if (--next.waits === 0) placed.push(next);
  }
  return nodes.size - placed.length;
}

/** Gives each breach of the promise as `{ kind, subscriber, detail }`. */
export function check(history) {
  const byKey = new Map(history.updates.map((update) => [update.key, update]));
  const breaches = history.subscribers.flatMap((subscriber) => {
    const segments = segmentsOf(subscriber);
    return [
      ...strays(history, subscriber, byKey),
      ...duplicates(segments),
      ...losses(history, subscriber, segments),
    ].map(([kind, detail]) => ({ kind, subscriber: subscriber.name, detail }));
  });
  const count = unordered(history);
  if (count > 0) breaches.push({ kind: "order", detail: `${count} updates in or after a cycle` });
  return breaches;
}
