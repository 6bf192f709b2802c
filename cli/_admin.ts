import type { Hub } from "../hub/mod.ts";

const PROBE = /^\/mercure\/health\/(?:([^/]+)\/)?(live|ready)$/;

/** Answers the probes and `/metrics` for the hub called `name`. Nothing here changes the hub. */
export async function answerAdmin(request: Request, hub: Hub, name: string): Promise<Response> {
  const { pathname } = new URL(request.url);
  const [, named, probe] = PROBE.exec(pathname) ?? [];
  const isProbe = probe !== undefined && (!named || named === encodeURIComponent(name));
  if (!isProbe && pathname !== "/metrics") return new Response("Not Found\n", { status: 404 });
  if (request.method !== "GET" && request.method !== "HEAD") {
    return new Response("Method Not Allowed\n", { status: 405, headers: { allow: "GET, HEAD" } });
  }
  if (!isProbe) {
    const headers = { "content-type": "text/plain; version=0.0.4; charset=utf-8" };
    return new Response(await hub.metrics(), { headers });
  }
  const { ready, draining, error } = hub.health();
  // A hub that answers is alive: a restart cannot mend Redis, and would drop every subscriber.
  if (probe === "live" || ready) return Response.json({ status: "ok" });
  const cause = draining ? "draining" : error?.message ?? "the transport is not ready";
  return Response.json({ status: "error", error: cause }, { status: 503 });
}
