/**
 * Connections to Redis: a {@linkcode Subscriber} that survives reconnects, and a plain
 * {@linkcode Connection} for commands. Both reach one server, a Sentinel's master or a Cluster,
 * over TCP, TLS or a Unix socket, as the URL says.
 *
 * @module
 */
export { type CommandOptions, Connection, type ConnectOptions } from "./connection.ts";
export {
  ConnectionError,
  type ConnectionErrorCode,
  type ConnectionErrorOptions,
} from "./connection_error.ts";
export type {
  ConnectionOptions,
  Credentials,
  ReconnectOptions,
  TlsOptions,
} from "./connection_options.ts";
export type { Message, MessageKind } from "./message.ts";
export { Subscriber, type SubscriberOptions } from "./subscriber.ts";
