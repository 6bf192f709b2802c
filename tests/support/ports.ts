import { randomInt } from "node:crypto";

function isFree(port: number) {
  try {
    Deno.listen({ hostname: "127.0.0.1", port }).close();
    return true;
  } catch {
    return false;
  }
}

/**
 * A free loopback port whose Cluster bus port (10,000 higher) is free too. Both lie below the
 * ephemeral range, so no outgoing connection takes them while a server restarts.
 */
export function freePort() {
  for (;;) {
    const port = randomInt(12_000, 22_000);
    if (isFree(port) && isFree(port + 10_000)) return port;
  }
}
