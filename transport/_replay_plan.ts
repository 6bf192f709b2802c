import type { Archive, Extent, Feed } from "./_feed.ts";
import { EARLIEST, isAfter, type Mark, ORIGIN, parseCheckpoint } from "./_position.ts";
import type { Entry } from "./_run.ts";
import type { Gap } from "./update.ts";

/** Where a subscription starts, settled before its response header is sent. */
export interface ReplayPlan {
  readonly resumedFrom: string | undefined;
  readonly start: Mark;
  /** The gap that comes first, if the start is not the cursor. */
  readonly gap?: Gap["reason"];
  /** Gaps before this mark are known already, and `resumedFrom` shows them. */
  readonly announcedUpTo?: Mark;
}

/** What lies between a cursor and the feed's mark. */
interface Survey {
  /** The oldest entry to replay. */
  oldest?: Entry;
  /** The newest entry that `historyLimit` leaves out. */
  excess?: Entry;
  /** Whether there is a hole or a change of epoch after `oldest`. */
  broken: boolean;
}

/** Walks back from the head, since a Redis stream cannot count the entries after a position. */
async function survey(
  feed: Feed,
  archive: Archive,
  { head, from, extent }: { head: Mark; from: string; extent: Extent },
): Promise<Survey> {
  const found: Survey = { broken: false };
  let owed = 0;
  for (let position = head.position; isAfter(position, from);) {
    const page = feed.tail.pageUpTo(position) ?? await archive.pageUpTo(position);
    await feed.pacer.turn();
    for (const entry of page.entries.toReversed()) {
      // The tail may outlast the store's retention, but every node must give the same answer.
      const kept = extent.first
        ? !isAfter(extent.first, entry.position)
        : isAfter(entry.position, extent.last);
      if (!kept || !isAfter(entry.position, from)) return found;
      if (owed++ === feed.historyLimit) return { ...found, excess: entry };
      found.broken ||= entry.position !== (found.oldest?.prev ?? head.position) ||
        (entry.epoch ?? head.epoch) !== head.epoch;
      found.oldest = entry;
    }
    position = page.after;
  }
  return found;
}

export async function planReplay(
  feed: Feed,
  archive: Archive,
  cursor: string | undefined,
): Promise<ReplayPlan> {
  const markOfFeed = (): Mark => ({ epoch: feed.epoch, position: feed.position });
  if (cursor === undefined) return { resumedFrom: undefined, start: markOfFeed() };

  const checkpoint = parseCheckpoint(cursor);
  const extent = await archive.locate(checkpoint || cursor === EARLIEST ? undefined : cursor);
  const head = markOfFeed();
  const mark = cursor === EARLIEST
    ? { epoch: head.epoch, position: ORIGIN }
    : checkpoint ?? extent.found;
  if (!mark || (mark.epoch === head.epoch && isAfter(mark.position, head.position))) {
    return { resumedFrom: EARLIEST, start: head, gap: "unknown_cursor" };
  }

  const crosses = mark.epoch !== head.epoch;
  const rewinds = crosses && !isAfter(feed.epochStart, mark.position);
  const from = rewinds ? feed.epochStart : mark.position;
  const { oldest, excess, broken } = await survey(feed, archive, { head, from, extent });
  const start = oldest ? { epoch: oldest.epoch ?? head.epoch, position: oldest.prev } : head;
  const lossy = { resumedFrom: EARLIEST, start, announcedUpTo: head };

  if (excess) {
    // A reused ID must not make the answer equal the cursor.
    const id = excess.update?.id;
    return { ...lossy, resumedFrom: id && id !== cursor ? id : EARLIEST, gap: "history_limit" };
  }
  if (cursor === EARLIEST) return broken ? lossy : { resumedFrom: EARLIEST, start };
  if (rewinds) return { ...lossy, gap: "epoch" };
  if (start.position !== from) return { ...lossy, gap: "trimmed" };
  return crosses || broken ? { ...lossy, start: mark } : { resumedFrom: cursor, start: mark };
}
