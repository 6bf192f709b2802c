import process from "node:process";

/**
 * Makes the folder that holds every temporary file from now on. However the benchmark ends, that
 * is removed, and so are the processes that it started.
 */
export function makeScratch(): string {
  const folder = Deno.makeTempDirSync({ prefix: "respire-bench-" });
  Deno.env.set("TMPDIR", folder);
  addEventListener("unload", () => {
    new Deno.Command("pkill", { args: ["-P", `${Deno.pid}`] }).outputSync();
    Deno.removeSync(folder, { recursive: true });
  });
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => Deno.exit(1));
  process.on("uncaughtException", (error) => {
    console.error(error.message || error);
    Deno.exit(1);
  });
  return folder;
}
