/**
 * A Mercure hub on any `Transport`.
 *
 * @module
 */
export { type ConnectionInfo, createHub, type Hub, type HubHealth } from "./hub.ts";
export type { DroppedEvent, GapEvent, HubErrorEvent, HubEvent, RefusedEvent } from "./hub_event.ts";
export type {
  Authorization,
  AuthorizationRequest,
  HubOptions,
  SubscriptionLimits,
} from "./options.ts";
export { type HubServer, serveHub, type ServeHubOptions } from "./serve_hub.ts";
