// Usage, on Node.js or Deno: run_peer.mjs NAME MODULE_URL FILE...
import process from "node:process";
import { measure } from "./measure.mjs";
import { PEERS } from "./peers.mjs";

const [name, url, ...files] = process.argv.slice(2);
await measure(PEERS[name].adapt((await import(url)).default), files);
