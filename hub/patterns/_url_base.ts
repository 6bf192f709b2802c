/**
 * A URL's components in the order of its canonical form, which has one on each line. Those that a
 * pattern usually leaves open come last, so that `/users/1/*` is a plain prefix.
 */
export const COMPONENTS = [
  "protocol",
  "hostname",
  "port",
  "pathname",
  "search",
  "hash",
  "username",
  "password",
] as const;

export type Component = typeof COMPONENTS[number];

/** The hub's URL, against which relative patterns and topics are resolved. */
export interface UrlBase {
  readonly href: string;
  /** How the canonical form of an absolute path starts; `undefined` unless the base is HTTP. */
  readonly origin: string | undefined;
  readonly canonicalize: (topic: string) => string | undefined;
}

export function createUrlBase(href: string): UrlBase {
  const url = URL.parse(href);
  if (!url) {
    throw new TypeError(`The base of URL patterns must be a URL, not ${JSON.stringify(href)}`);
  }
  // A token's grants are tested one by one on the same topic.
  let lastTopic: string | undefined;
  let lastCanonical: string | undefined;
  return {
    href,
    origin: /^https?:$/.test(url.protocol) ? canonicalOrigin(url) : undefined,
    canonicalize(topic) {
      if (topic === lastTopic) return lastCanonical;
      const url = URL.parse(topic, href);
      lastTopic = topic;
      return lastCanonical = url === null
        ? undefined
        : `${canonicalOrigin(url)}${url.pathname}\n${url.search.slice(1)}\n${
          url.hash.slice(1)
        }\n${url.username}\n${url.password}\n`;
    },
  };
}

export function canonicalOrigin(url: URL): string {
  return `${url.protocol.slice(0, -1)}\n${url.hostname}\n${url.port}\n`;
}
