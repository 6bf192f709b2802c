// A Redis Cluster on loopback, with the slots shared evenly between its masters.
import { cli } from "./redis_cli.ts";
import { startRedis } from "./redis_server.ts";
import { until } from "./until.ts";

const SLOTS = 16384;

/** `config` is as for `startRedis`, and applies to every node. */
export async function startCluster({ masters = 2, config = [] } = {}) {
  await using stack = new AsyncDisposableStack();
  const nodes = [];

  async function addNode(owner) {
    const node = owner.use(await startNode());
    node.id = await cli(node, "CLUSTER", "MYID");
    nodes.push(node);
    return node;
  }

  function startNode() {
    return startRedis({
      config: (server) => [
        "cluster-enabled yes",
        "cluster-node-timeout 5000",
        "cluster-require-full-coverage no",
        "repl-diskless-sync-delay 0",
        ...typeof config === "function" ? config(server) : config,
      ],
    });
  }

  async function introduce(node) {
    const others = nodes.filter((other) => other !== node);
    for (const other of others) await cli(node, "CLUSTER", "MEET", "127.0.0.1", other.port);
  }

  async function converged() {
    for (const node of nodes) {
      const [info, known] = [
        await cli(node, "CLUSTER", "INFO"),
        await cli(node, "CLUSTER", "NODES"),
      ];
      if (!info.includes("cluster_state:ok") || !info.includes(`assigned:${SLOTS}`)) return false;
      if (!nodes.every(({ id }) => known.includes(id))) return false;
    }
    return true;
  }

  const share = Math.ceil(SLOTS / masters);
  for (let i = 0; i < masters; i++) {
    const node = await addNode(stack);
    const slots = Array.from(
      { length: Math.min(share, SLOTS - i * share) },
      (_, n) => i * share + n,
    );
    await cli(node, "CLUSTER", "ADDSLOTS", ...slots);
    await cli(node, "CLUSTER", "SET-CONFIG-EPOCH", i + 1);
    await introduce(node);
  }
  await until(converged);

  const owned = stack.move();
  const cluster = {
    nodes,
    /** The master that serves a key or a sharded channel, as `via` sees it. */
    async ownerOf(key, via = nodes[0]) {
      const slot = await cli(via, "CLUSTER", "KEYSLOT", key);
      const ranges = await cli(via, "CLUSTER", "SLOTS");
      const [, , [, , id]] = ranges.find(([first, last]) => first <= slot && slot <= last);
      return nodes.find((node) => node.id === id);
    },
    /** Adds a replica of `master`, and resolves once it is in sync. */
    async addReplica(master) {
      const node = await addNode(owned);
      await introduce(node);
      await until(converged);
      await cli(node, "CLUSTER", "REPLICATE", master.id);
      await until(async () => (await cli(node, "ROLE"))[3] === "connected");
      return node;
    },
    /** Starts moving a key's slot to another master. The result's `finish` completes the move. */
    async beginMove(key) {
      const from = await cluster.ownerOf(key);
      const to = nodes.slice(0, masters).find((node) => node !== from);
      const slot = await cli(from, "CLUSTER", "KEYSLOT", key);
      await cli(to, "CLUSTER", "SETSLOT", slot, "IMPORTING", from.id);
      await cli(from, "CLUSTER", "SETSLOT", slot, "MIGRATING", to.id);
      async function finish() {
        const keys = await cli(from, "CLUSTER", "GETKEYSINSLOT", slot, 10_000);
        if (keys.length > 0) {
          await cli(from, "MIGRATE", "127.0.0.1", to.port, "", 0, 5000, "KEYS", ...keys);
        }
        for (const node of [to, from]) await cli(node, "CLUSTER", "SETSLOT", slot, "NODE", to.id);
      }
      return { from, to, finish };
    },
    [Symbol.asyncDispose]: () => owned.disposeAsync(),
  };
  return cluster;
}
