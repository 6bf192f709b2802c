// The decoder beside its JavaScript peers, in one process. codec/compare.ts adds Node.js and hiredis.
import { strictEqual } from "node:assert/strict";
import { toChunks } from "./codec/measure.mjs";
import { PEERS } from "./codec/peers.mjs";
import { RESPIRE } from "./codec/respire.ts";
import { workloads } from "./codec/workloads.ts";

const decoders = { ...RESPIRE };
for (const [name, { module, adapt }] of Object.entries(PEERS)) {
  decoders[name] = adapt((await import(module)).default);
}

for (const load of workloads()) {
  const chunks = toChunks(load.bytes);
  const group = `${load.name} x ${load.count.toLocaleString("en")}`;
  for (const [name, decode] of Object.entries(decoders)) {
    Deno.bench(name, { group, baseline: name === "RespDecoder" }, async () => {
      let count = 0;
      await decode(chunks, () => count++);
      strictEqual(count, load.count);
    });
  }
}
