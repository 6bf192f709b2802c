// The bytes that give RESP its shape, by their names in the specification.
export const CR = 0x0d;
export const LF = 0x0a;
export const ZERO = 0x30;

export const SIMPLE_STRING = 0x2b; // +
export const SIMPLE_ERROR = 0x2d; // -
export const INTEGER = 0x3a; // :
export const BULK_STRING = 0x24; // $
export const ARRAY = 0x2a; // *
export const NULL = 0x5f; // _
export const BOOLEAN = 0x23; // #
export const DOUBLE = 0x2c; // ,
export const BIG_NUMBER = 0x28; // (
export const BLOB_ERROR = 0x21; // !
export const VERBATIM = 0x3d; // =
export const MAP = 0x25; // %
export const ATTRIBUTE = 0x7c; // |
export const SET = 0x7e; // ~
export const PUSH = 0x3e; // >
export const STRING_PART = 0x3b; // ;
export const AGGREGATE_END = 0x2e; // .

/** What each type byte starts, for error messages. */
export const TYPE_NAMES: ReadonlyMap<number, string> = new Map([
  [SIMPLE_STRING, "simple string"],
  [SIMPLE_ERROR, "simple error"],
  [INTEGER, "integer"],
  [BULK_STRING, "bulk string"],
  [ARRAY, "array"],
  [NULL, "null"],
  [BOOLEAN, "boolean"],
  [DOUBLE, "double"],
  [BIG_NUMBER, "big number"],
  [BLOB_ERROR, "blob error"],
  [VERBATIM, "verbatim string"],
  [MAP, "map"],
  [ATTRIBUTE, "attribute"],
  [SET, "set"],
  [PUSH, "push"],
  [STRING_PART, "streamed string part"],
  [AGGREGATE_END, "end marker"],
]);

/** A verbatim string's payload opens with a three-byte format and a colon. */
export const VERBATIM_PREFIX_LENGTH = 4;

/** Whether a value fits RESP's integer type, which is signed and 64 bits wide. */
export function isInt64(value: bigint): boolean {
  return BigInt.asIntN(64, value) === value;
}
