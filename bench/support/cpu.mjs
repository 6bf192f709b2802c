import process from "node:process";

/** The CPU time of this process so far, in all its threads, so garbage collection counts. */
export function cpuMilliseconds() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}
