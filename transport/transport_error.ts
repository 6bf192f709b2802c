/**
 * Why a transport failed a call: its store cannot be reached, or refuses, or too much is queued
 * (`unavailable`); an idempotency key was used before for another update (`conflict`); or the
 * transport was closed (`closed`).
 */
export type TransportErrorCode = "unavailable" | "conflict" | "closed";

/** A transport could not do what was asked. After `unavailable`, an update may have been stored. */
export class TransportError extends Error {
  /** The name of this class. */
  override readonly name = "TransportError";
  /** The kind of failure. */
  readonly code: TransportErrorCode;

  /** Makes an error of the given kind. */
  constructor(code: TransportErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}
