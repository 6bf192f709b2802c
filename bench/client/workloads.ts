// What the clients are given to do, and the checks that they did all of it.
import { Connection, encodeCommand } from "@respire/respire";
import { Buffer } from "node:buffer";
import type { Role, Runner } from "./contenders.ts";
import { CHANNEL, payloadAt } from "./work.mjs";

export interface Sample {
  count: number;
  cpuMs: number;
  wallMs: number;
}

export interface Workload {
  name: string;
  role: Role;
  measure(runner: Runner, redis: { url: string; port: number }): Promise<Sample>;
}

const MESSAGES = 200_000;
const PUBLISH_MS = 200;

/** Publishes as fast as Redis reads. The bytes are made first, so this takes almost no CPU. */
async function flood(port: number, commands: Uint8Array): Promise<void> {
  using conn = await Deno.connect({ hostname: "127.0.0.1", port });
  for (let at = 0; at < commands.length;) at += await conn.write(commands.subarray(at));
  await conn.read(new Uint8Array(16));
}

/** Commands with one reply, which comes when they have all run. */
function floodCommands(): Uint8Array {
  const commands = [encodeCommand(["CLIENT", "REPLY", "OFF"])];
  for (let i = 0; i < MESSAGES; i++) {
    commands.push(encodeCommand(["PUBLISH", CHANNEL, payloadAt(i)]));
  }
  return Buffer.concat([...commands, encodeCommand(["CLIENT", "REPLY", "ON"])]);
}

function subscribing(name: string, commands: Uint8Array, stopped: boolean): Workload {
  return {
    name,
    role: "subscribe",
    async measure(runner, { port }) {
      await runner.tell({ count: MESSAGES });
      await runner.hear();
      if (stopped) runner.process.kill("SIGSTOP");
      await flood(port, commands);
      if (stopped) runner.process.kill("SIGCONT");
      return runner.hear();
    },
  };
}

function publishing(inFlight: number): Workload {
  return {
    name: `${inFlight.toLocaleString("en")} in flight`,
    role: "publish",
    async measure(runner, { url }) {
      await using connection = await Connection.connect(url);
      await connection.command(["CONFIG", "RESETSTAT"]);
      await runner.tell({ inFlight, milliseconds: PUBLISH_MS });
      const sample = await runner.hear<Sample>();
      const stats = await connection.command(["INFO", "commandstats"]) as Uint8Array;
      const ran = Number(/cmdstat_publish:calls=(\d+)/.exec(new TextDecoder().decode(stats))?.[1]);
      if (ran === sample.count) return sample;
      throw new Error(`${runner.name} confirmed ${sample.count} publishes, and Redis ran ${ran}`);
    },
  };
}

export function workloads(): Workload[] {
  const commands = floodCommands();
  return [
    subscribing("live", commands, false),
    subscribing("from a backlog", commands, true),
    ...[1, 50, 1000].map(publishing),
  ];
}
