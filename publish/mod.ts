/**
 * A {@linkcode Publisher} for Redis Pub/Sub: confirmed or fire and forget, pipelined, and with a
 * bounded queue that holds over an outage.
 *
 * @module
 */
export type { CommandSender, FireAndForget } from "./fire_and_forget.ts";
export type {
  FlushOptions,
  OutgoingMessage,
  PublishOptions,
  QueueOptions,
  SendOptions,
} from "./options.ts";
export { Publisher, type PublisherOptions } from "./publisher.ts";
