/**
 * Why a {@linkcode ConnectionError} happened. The codes are stable; the messages are not.
 *
 * - `DIAL_FAILED`: the server could not be reached.
 * - `TLS_FAILED`: one side refused the other's certificate, or a PEM file could not be used.
 * - `AUTH_FAILED`: the server refused the credentials, or wants some.
 * - `HANDSHAKE_FAILED`: the server refused another setting, such as the database number.
 * - `NOT_READY`: the server is loading, busy or full, or the credentials callback failed.
 * - `NOT_MASTER`: there is no master to be found, or the server has stopped being it.
 * - `SLOT_MOVED`: a Cluster node dropped a sharded subscription, because its slot moved.
 * - `TIMEOUT`: a dial, a read, a write or a wait in a queue took too long.
 * - `CONNECTION_LOST`: the server or the network ended the connection.
 * - `PROTOCOL_ERROR`: the server sent bytes that are not RESP, or a reply that fits no command.
 * - `QUEUE_FULL`: a queue is at its limit.
 * - `CLOSED`: the application closed the client, or aborted its signal.
 */
export type ConnectionErrorCode =
  | "DIAL_FAILED"
  | "TLS_FAILED"
  | "AUTH_FAILED"
  | "HANDSHAKE_FAILED"
  | "NOT_READY"
  | "NOT_MASTER"
  | "SLOT_MOVED"
  | "TIMEOUT"
  | "CONNECTION_LOST"
  | "PROTOCOL_ERROR"
  | "QUEUE_FULL"
  | "CLOSED";

/** Options for {@linkcode ConnectionError}. */
export interface ConnectionErrorOptions extends ErrorOptions {
  /**
   * Whether the command may have run.
   * @default {false}
   */
  outcomeUnknown?: boolean;
}

/** A failure other than an error reply from Redis. Its message never holds a password. */
export class ConnectionError extends Error {
  /** Always `"ConnectionError"`. */
  override name = "ConnectionError";
  /** What went wrong. */
  readonly code: ConnectionErrorCode;
  /** True if the command was written and may have run. False if it certainly did not run. */
  readonly outcomeUnknown: boolean;

  /** Creates an error with a stable code. */
  constructor(code: ConnectionErrorCode, message: string, options: ConnectionErrorOptions = {}) {
    super(message, options);
    this.code = code;
    this.outcomeUnknown = options.outcomeUnknown ?? false;
  }
}
