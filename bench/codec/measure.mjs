// Shared by every JavaScript decoder under test. Plain JavaScript, so that Node.js runs it too.
import { Buffer } from "node:buffer";
import { readFileSync } from "node:fs";
import { cpuMilliseconds } from "../support/cpu.mjs";

const CHUNK_SIZE = 64 * 1024;
const WARM_UP_MS = 200;
const TIMED_MS = 250;

/** Cuts `bytes` as a busy socket would, each chunk in a buffer of its own. */
export function toChunks(bytes) {
  const chunks = [];
  for (let at = 0; at < bytes.length; at += CHUNK_SIZE) {
    chunks.push(Buffer.from(new Uint8Array(bytes.subarray(at, at + CHUNK_SIZE)).buffer));
  }
  return chunks;
}

/** Counts every element, integer and payload byte of a value. hiredis.c computes the same. */
export function checksum(value) {
  if (Array.isArray(value)) return value.reduce((sum, item) => sum + checksum(item), 1);
  if (typeof value === "string") return checksum(Buffer.from(value));
  if (value instanceof Uint8Array) return value.reduce((sum, byte) => sum + byte, 1);
  return 1 + (value ?? 0);
}

/**
 * Runs `decode(chunks, onValue)` over each file, and prints a line for each: the values in one
 * pass, their checksum, and the CPU nanoseconds a value, garbage collection included.
 */
export async function measure(decode, files) {
  for (const file of files) {
    const chunks = toChunks(readFileSync(file));
    // Keeping the value stops the compiler from optimizing it away.
    const seen = { count: 0, last: undefined, sum: 0, summing: false };
    const onValue = (value) => {
      seen.count++;
      seen.last = value;
      if (seen.summing) seen.sum += checksum(value);
    };
    const repeat = async (milliseconds) => {
      const start = cpuMilliseconds();
      let passes = 0;
      seen.count = 0;
      do await decode(chunks, onValue); while (++passes, cpuMilliseconds() - start < milliseconds);
      return [seen.count / passes, (cpuMilliseconds() - start) * 1e6 / seen.count];
    };
    await repeat(WARM_UP_MS);
    const [count, nanoseconds] = await repeat(TIMED_MS);
    seen.summing = true;
    await decode(chunks, onValue);
    console.log(`${count} ${seen.sum} ${nanoseconds}`);
  }
}
