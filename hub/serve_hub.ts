import type { Hub } from "./hub.ts";

/** Options for {@link serveHub}. */
export interface ServeHubOptions {
  /**
   * The address to listen on.
   * @default {"127.0.0.1"}
   */
  hostname?: string;
  /**
   * The port to listen on; 0 takes a free one.
   * @default {3000}
   */
  port?: number;
  /** A certificate chain and its key, as PEM text. They give HTTPS, with HTTP/2 and HTTP/1.1. */
  tls?: { cert: string; key: string };
  /** Answers the paths that are not the hub's, which otherwise get 404. */
  fallback?: (request: Request) => Response | Promise<Response>;
}

/** A listening hub. */
export interface HubServer extends AsyncDisposable {
  /** The address that it listens on. */
  readonly hostname: string;
  /** The port that it listens on. */
  readonly port: number;
  /** The hub's URL at that address. */
  readonly url: string;
  /** Closes the hub, listening on while it drains, and then every connection. Safe to repeat. */
  close(): Promise<void>;
}

/** Serves a hub through `node:http`, or `node:http2` with TLS. Resolves once it listens. */
export function serveHub(_hub: Hub, _options: ServeHubOptions = {}): Promise<HubServer> {
  throw new Error("serveHub is not built yet");
}
