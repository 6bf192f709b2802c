// Someone's own running hub, as a contender.
import { lookup } from "node:dns/promises";
import { load, type Target } from "./sseload.ts";
import { tokenFlags, withDescendants } from "./targets.ts";

export interface OwnHub {
  url: URL;
  token: string;
  subscriberToken: string;
  pids: number[];
  legacy: boolean;
}

export async function reachHub(hub: OwnHub): Promise<Target> {
  const { url } = hub;
  const { address } = await lookup(url.hostname, 4);
  return Object.assign(new AsyncDisposableStack(), {
    flags: [
      `--address=${address}`,
      `--host=${url.hostname}`,
      `--sub-port=${url.port || 80}`,
      `--sub-path=${url.pathname}?${hub.legacy ? "topic" : "match"}=t%d`,
      `--pub-path=${url.pathname}`,
      ...tokenFlags(hub.token, hub.subscriberToken),
    ],
    pids: [...new Set(hub.pids.flatMap(withDescendants))],
    reused: true,
  });
}

/** The cause and the likely fix, from what sseload said. */
function diagnose(output: string, legacy: boolean): string {
  if (output.includes('"non_2xx":1')) return 'it refused the publish: --token must allow it on "*"';
  const status = /HTTP\/1\.\d (\d+)/.exec(output)?.[1];
  const fix = {
    400: legacy ? "if it speaks only Mercure 1.0, drop --0.x" : "if it speaks 0.x, add --0.x",
    401: "check the token's audience, and add --subscriber-token if the roles have two keys",
  }[status ?? ""] ?? "check that this is the URL of a running Mercure hub";
  return `${status ? `it answered ${status}` : output.trim().split("sseload: ").at(-1)}: ${fix}`;
}

/** Sends one update through, so that a mistake shows before any round. */
export async function checkHub(hub: OwnHub): Promise<void> {
  await load(await reachHub(hub), { subscribers: 1, updates: 1, timeout: 5 }).catch((cause) => {
    const why = diagnose(cause.message, hub.legacy);
    throw new Error(`A trial update did not get through ${hub.url.host}; ${why}`, { cause });
  });
}
