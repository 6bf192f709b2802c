import { RespAttributed, RespMap, RespPush, RespSet, type RespValue } from "./values.ts";
import { ARRAY, ATTRIBUTE, MAP, PUSH, SET } from "./_wire.ts";

/** The `length` of an aggregate that runs until its end marker. */
export const STREAMED = -1;

// Past this, room is made only as elements arrive, so a declared length costs nothing.
const MOST_PREALLOCATED = 16;

/** An aggregate whose elements are still arriving: one level of the decoder's stack. */
export class Aggregate {
  readonly type: number;
  /** The elements awaited: two for each pair, and one more for the value after an attribute. */
  readonly length: number;
  readonly parent: Aggregate | undefined;
  readonly depth: number;
  /** The first `count` are filled. */
  readonly items: RespValue[];
  count = 0;

  constructor(type: number, length: number, parent: Aggregate | undefined) {
    this.type = type;
    this.length = length;
    this.parent = parent;
    this.depth = parent === undefined ? 1 : parent.depth + 1;
    this.items = length > 0 && length <= MOST_PREALLOCATED ? new Array(length) : [];
  }

  toValue(): RespValue {
    const { type, items } = this;
    if (type === ARRAY) return items;
    if (type === PUSH) return new RespPush(items);
    if (type === SET) return new RespSet(items);
    const entries: [RespValue, RespValue][] = [];
    for (let i = 1; i < items.length; i += 2) entries.push([items[i - 1], items[i]]);
    const map = new RespMap(entries);
    return type === MAP ? map : new RespAttributed(map, items[items.length - 1]);
  }
}

/** How many elements follow a header that declares `count`. */
export function elementsOf(type: number, count: number): number {
  return type === MAP ? count * 2 : type === ATTRIBUTE ? count * 2 + 1 : count;
}
