// A master, a replica and one Sentinel that watches them as "main".
import { cli } from "./redis_cli.ts";
import { startRedis } from "./redis_server.ts";
import { until } from "./until.ts";

/** `password` guards the data servers, and `sentinelPassword` the Sentinel. */
export async function startSentinel({ password, sentinelPassword } = {}) {
  await using stack = new AsyncDisposableStack();
  const config = ["repl-diskless-sync-delay 0"];
  if (password) config.push(`requirepass ${password}`, `masterauth ${password}`);
  const master = Object.assign(stack.use(await startRedis({ config })), { password });
  const replica = stack.use(
    await startRedis({ config: [...config, `replicaof 127.0.0.1 ${master.port}`] }),
  );
  replica.password = password;
  await until(async () => (await cli(replica, "ROLE"))[3] === "connected");

  const sentinel = stack.use(
    await startRedis({
      args: ["--sentinel"],
      config: [
        `sentinel monitor main 127.0.0.1 ${master.port} 1`,
        "sentinel down-after-milliseconds main 2000",
        "sentinel failover-timeout main 5000",
        ...password ? [`sentinel auth-pass main ${password}`] : [],
        ...sentinelPassword ? [`requirepass ${sentinelPassword}`] : [],
      ],
    }),
  );
  sentinel.password = sentinelPassword;
  await until(async () => (await cli(sentinel, "SENTINEL", "slaves", "main"))[0]?.includes("ok"));

  const owned = stack.move();
  return {
    master,
    replica,
    sentinel,
    /** Promotes the replica, and resolves once Sentinel names it. The old master stays up. */
    async failover() {
      await until(() => cli(sentinel, "SENTINEL", "failover", "main").catch(() => false));
      await until(async () => {
        const [, port] = await cli(sentinel, "SENTINEL", "get-master-addr-by-name", "main");
        return Number(port) === replica.port;
      });
    },
    [Symbol.asyncDispose]: () => owned.disposeAsync(),
  };
}
