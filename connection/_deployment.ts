import { Cluster } from "./_cluster.ts";
import type { Link } from "./_link.ts";
import { openLink, type Prepare } from "./_open_link.ts";
import { Sentinels } from "./_sentinels.ts";
import type { Settings } from "./_settings.ts";

/** The servers behind a URL, and what has been learned about them. */
export interface Deployment {
  /** Opens a link to the server, to the master, or to a Cluster's node: the slot's, or else any. */
  open(signal: AbortSignal, slot?: number): Promise<Link>;
  /** Waits between two dials, but no longer than until there is a new server to try. */
  wait?(milliseconds: number, signal: AbortSignal): Promise<void>;
  cluster?: Cluster;
}

/**
 * Picks the way to reach a server that the URL asks for. Outside a Cluster, `vet` checks each new
 * link within the dial timeout.
 */
export function createDeployment(settings: Settings, vet?: Prepare): Deployment {
  const { topology } = settings;
  switch (topology.kind) {
    case "single":
      return { open: (signal) => openLink(topology.address, settings, signal, vet) };
    case "sentinel":
      return new Sentinels(settings, topology, vet);
    case "cluster": {
      const cluster = new Cluster(settings, topology.seeds);
      return {
        cluster,
        open: (signal, slot) =>
          slot === undefined ? cluster.openAny(signal) : cluster.openOwner(slot, signal),
      };
    }
  }
}
