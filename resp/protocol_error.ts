/** Why input was refused: it is not RESP, it stops inside a value, or it is past a limit. */
export type RespProtocolErrorCode = "malformed" | "truncated" | "limit";

/** The input cannot be decoded. Nothing after this point can be trusted to be a value. */
export class RespProtocolError extends Error {
  /** Always `"RespProtocolError"`. */
  override name = "RespProtocolError";
  /** The kind of fault. */
  readonly code: RespProtocolErrorCode;
  /**
   * Bytes from the start of the input to the fault: the type byte of the element at fault, the
   * place where a payload's CRLF is missing, or the end of truncated input.
   */
  readonly offset: number;

  /** `reason` completes the sentence "Cannot decode RESP at byte N: ". */
  constructor(code: RespProtocolErrorCode, offset: number, reason: string) {
    super(`Cannot decode RESP at byte ${offset}: ${reason}`);
    this.code = code;
    this.offset = offset;
  }
}
