// Takes the app's jobs from a Redis list and reports their progress. It needs no hub, no HTTP and
// no token: what it dispatches reaches the subscribers of every hub on the same stream.
//
//   deno run -NE examples/09_hono/worker.ts
import { setTimeout as delay } from "node:timers/promises";
import { Connection, RedisTransport } from "@respire/respire";

const url = Deno.env.get("REDIS_URL") ?? "redis://127.0.0.1:6379";

await using transport = new RedisTransport(url, { stream: "reports", size: 10_000 });

async function makeReport(user: string) {
  for (const percent of [25, 50, 75, 100]) {
    await delay(200); // Stands for the work.
    await transport.dispatch({
      topics: [`/users/${user}/reports`],
      data: JSON.stringify({ user, percent }),
      private: true,
    });
  }
}

// The transport reconnects by itself, but a `Connection` does not. A job that an outage interrupts
// is lost; a real queue would take it with BLMOVE, and remove it when it is done.
while (true) {
  try {
    await using redis = await Connection.connect(url);
    console.log("Waiting for jobs");
    while (true) {
      // Five seconds stay under the connection's `readTimeout`.
      const job = await redis.command(["BRPOP", "report-jobs", 5]) as Uint8Array[] | null;
      if (job) await makeReport(new TextDecoder().decode(job[1]));
    }
  } catch (error) {
    console.error((error as Error).message);
    await delay(1000);
  }
}
