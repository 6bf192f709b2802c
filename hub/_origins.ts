import { getDomain } from "tldts";
import { invalid } from "./_settings.ts";

/** `trusted` may be sent credentials; `public` is allowed by an entry that anyone could satisfy. */
export type OriginVerdict = "trusted" | "public" | "refused";

/** Exact origins, wildcard subdomains, and `*`. */
export class OriginList {
  readonly any: boolean;
  readonly empty: boolean;
  readonly #exact = new Set<string>();
  readonly #wildcards: { start: string; end: string; verdict: OriginVerdict }[] = [];

  constructor(option: string, entries: readonly string[] = []) {
    this.any = entries.includes("*");
    this.empty = entries.length === 0;
    for (const entry of entries) {
      if (entry === "null") this.#exact.add(entry);
      else if (entry !== "*") this.#add(option, entry);
    }
  }

  #add(option: string, entry: string): void {
    const url = URL.parse(entry.replace("://*.", "://wildcard."));
    if (!url?.host || url.host.includes("*") || !/^[^/]+\/\/[^/?#@]+\/?$/.test(entry)) {
      throw invalid(option, entry, "https://example.com, https://*.example.com or *");
    }
    // Not url.origin, which is "null" for the schemes of apps, such as capacitor://localhost.
    const start = `${url.protocol}//`;
    if (!entry.includes("://*.")) {
      this.#exact.add(start + url.host);
      return;
    }
    // Under a public suffix, such as github.io, the subdomains belong to strangers.
    const domain = getDomain(url.hostname, { allowPrivateDomains: true });
    const owned = url.hostname === "wildcard.localhost" || (domain && domain !== url.hostname);
    const end = url.host.slice("wildcard".length);
    this.#wildcards.push({ start, end, verdict: owned ? "trusted" : "public" });
  }

  check(origin: string): OriginVerdict {
    // Any page can give itself the origin "null", in a sandboxed frame.
    if (this.#exact.has(origin)) return origin === "null" ? "public" : "trusted";
    let found: OriginVerdict = this.any ? "public" : "refused";
    for (const { start, end, verdict } of this.#wildcards) {
      if (!origin.startsWith(start) || !origin.endsWith(end)) continue;
      if (!/^[\w.-]+$/.test(origin.slice(start.length, -end.length))) continue;
      if (verdict === "trusted") return verdict;
      found = verdict;
    }
    return found;
  }
}
