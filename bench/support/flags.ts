import { parseArgs, type ParseArgsOptionsConfig } from "node:util";

/** Reads a benchmark's command line. `--help` and mistakes print `usage`, and exit. */
export function readFlags<const Options extends ParseArgsOptionsConfig>(
  usage: string,
  options: Options,
  maxOperands = 0,
) {
  function fail(reason: string): never {
    console.error(`${reason}\n\nUsage: ${usage}`);
    Deno.exit(2);
  }
  const count = (flag: string, text: string): number =>
    /^[1-9]\d*$/.test(text) ? Number(text) : fail(`--${flag} takes a whole number above 0`);

  if (Deno.args.some((arg) => arg === "--help" || arg === "-h")) {
    console.log(`Usage: ${usage}`);
    Deno.exit(0);
  }
  try {
    const { values, positionals } = parseArgs({ options, allowPositionals: true });
    if (positionals.length > maxOperands) fail("Too many arguments");
    return { values, positionals, fail, count };
  } catch (error) {
    fail((error as Error).message);
  }
}
