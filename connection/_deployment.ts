import { Cluster } from "./_cluster.ts";
import type { Link } from "./_link.ts";
import { openLink } from "./_open_link.ts";
import { Sentinels } from "./_sentinels.ts";
import type { Settings } from "./_settings.ts";

/** The servers behind a URL, and what has been learned about them. */
export interface Deployment {
  /** Opens a link to the server, to the master, or to a Cluster's node: the slot's, or else any. */
  open(signal: AbortSignal, slot?: number): Promise<Link>;
  cluster?: Cluster;
}

/** Picks the way to reach a server that the URL asks for. */
export function createDeployment(settings: Settings): Deployment {
  const { topology } = settings;
  switch (topology.kind) {
    case "single":
      return { open: (signal) => openLink(topology.address, settings, signal) };
    case "sentinel":
      return new Sentinels(settings, topology);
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
