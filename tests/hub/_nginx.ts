import { freePort } from "../support/ports.ts";
import { which } from "../support/programs.ts";
import { until } from "../support/until.ts";

/** Runs nginx in one process, with its `listen 3000` moved to a free loopback port. */
export async function startNginx(config) {
  const dir = await Deno.makeTempDir({ prefix: "respire-nginx-" });
  const port = freePort();
  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    .map((name) => `${name}_temp_path ${dir}/${name};`).join(" ");
  await Deno.writeTextFile(
    `${dir}/nginx.conf`,
    `daemon off; master_process off; pid ${dir}/pid; error_log stderr;\n` +
      config.replace("http {", `http { ${temporary}`)
        .replace("listen 3000", `listen 127.0.0.1:${port}`),
  );
  const args = ["-p", dir, "-c", `${dir}/nginx.conf`];
  const child = new Deno.Command(which("nginx") ?? "nginx", { args, stderr: "null" }).spawn();
  await using owned = new AsyncDisposableStack();
  owned.defer(async () => {
    child.kill("SIGKILL");
    await child.status;
    await Deno.remove(dir, { recursive: true });
  });
  const connect = () => Deno.connect({ hostname: "127.0.0.1", port }).catch(() => {});
  (await until(connect, "nginx to listen")).close();
  return Object.assign(owned.move(), { origin: `http://127.0.0.1:${port}` });
}
