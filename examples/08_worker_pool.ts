// Four workers share one subscription. While all are busy nobody reads, so the subscriber stops
// its socket, and the backlog waits in Redis instead of in this process.
//
//   deno run -NE examples/08_worker_pool.ts
//   redis-cli -r 100 publish jobs resize
import { setTimeout as delay } from "node:timers/promises";
import { Subscriber } from "@respire/respire/connection";

const url = Deno.env.get("REDIS_URL") ?? "redis://127.0.0.1:6379";

await using subscriber = new Subscriber(url, {
  onError: (error) => console.error(error.message),
  // Redis cuts a link whose backlog passes its `client-output-buffer-limit`.
  onDisconnect: (error) => console.error(`Jobs may have been lost: ${error.message}`),
});
await subscriber.subscribe("jobs");
console.log("Listening");

// A reader answers its pending reads in turn, so each job goes to one worker.
const jobs = subscriber.readable.getReader();

async function work(worker: number) {
  while (true) {
    const { done, value: job } = await jobs.read();
    if (done) return;
    const name = job.text().slice(0, 20);
    console.log(`Worker ${worker} started ${name}`);
    await delay(50); // Stands for the work.
    console.log(`Worker ${worker} finished ${name}`);
  }
}

await Promise.all([1, 2, 3, 4].map(work));
