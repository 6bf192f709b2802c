import process from "node:process";

/**
 * Makes the folder that holds every temporary file from now on, and removes it at exit. A signal
 * also ends the processes that the benchmark started.
 */
export function makeScratch(): string {
  const folder = Deno.makeTempDirSync({ prefix: "respire-bench-" });
  Deno.env.set("TMPDIR", folder);
  process.on("exit", () => Deno.removeSync(folder, { recursive: true }));
  for (const signal of ["SIGINT", "SIGTERM"]) {
    process.on(signal, () => {
      new Deno.Command("pkill", { args: ["-P", `${Deno.pid}`] }).outputSync();
      process.exit(1);
    });
  }
  return folder;
}
