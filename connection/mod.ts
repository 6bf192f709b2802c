/**
 * Connections to Redis: a {@linkcode Subscriber} that survives reconnects, and a plain
 * {@linkcode Connection} for commands. Both reach one server, a Sentinel's master or a Cluster,
 * over TCP, TLS or a Unix socket, as the URL says.
 *
 * @module
 */
export { type CommandOptions, Connection, type ConnectionOptions } from "./connection.ts";
export {
  ConnectionError,
  type ConnectionErrorCode,
  type ConnectionErrorOptions,
} from "./connection_error.ts";
export type { ClientOptions, Credentials, ReconnectOptions, TlsOptions } from "./client_options.ts";
export type { Message, MessageKind } from "./message.ts";
export {
  type ChannelArguments,
  type ChannelOptions,
  Subscriber,
  type SubscriberOptions,
} from "./subscriber.ts";
