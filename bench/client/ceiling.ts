// How fast Redis itself confirms publishes, which no client can beat.
import { startRedis } from "../../tests/support/redis_server.ts";
import { median } from "../support/figures.ts";
import { available, run } from "../support/programs.ts";
import { CHANNEL, payloadAt } from "./work.mjs";

/** Publishes a second from redis-benchmark, a C client that sends prepared bytes, on one socket. */
export async function ceiling(inFlight: number, rounds: number): Promise<number | undefined> {
  if (!await available(["redis-benchmark", "--version"], "Redis's ceiling. Install redis-tools.")) {
    return undefined;
  }
  await using redis = await startRedis();
  const flags = `-p ${redis.port} -c 1 -P ${inFlight} -n 1000000 --csv`.split(" ");
  const rates = [];
  while (rates.length < rounds) {
    const csv = await run(["redis-benchmark", ...flags, "PUBLISH", CHANNEL, payloadAt(0)]);
    rates.push(Number(/^"PUBLISH[^"]*","([\d.]+)"/m.exec(csv)![1]));
  }
  return median(rates);
}
