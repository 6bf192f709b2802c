/**
 * Redis pub/sub as Web Streams: the RESP codec, a subscriber and a publisher that survive
 * reconnects, and the transports that the hub runs on. The hub itself is in `/hub`.
 *
 * @module
 */
export * from "./resp/mod.ts";
export * from "./connection/mod.ts";
export * from "./publish/mod.ts";
export * from "./transport/mod.ts";
