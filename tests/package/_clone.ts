import { pathToFileURL } from "node:url";
import { ROOT } from "../support/hub_process.ts";
import { run } from "./_process.ts";

/**
 * Commits the working tree, uncommitted changes included, to a repository of its own, and clones
 * that by its URL. `dir` is a scratch folder around the clone.
 */
export async function cloneProject() {
  const dir = await Deno.realPath(await Deno.makeTempDir({ prefix: "respire-package-" }));
  const [origin, clone] = [`${dir}/origin.git`, `${dir}/respire`];
  const env = { HOME: dir, XDG_CONFIG_HOME: dir };
  const git = (...args) => run(["git", ...args], { cwd: ROOT, env });
  const tree = [`--git-dir=${origin}`, `--work-tree=${ROOT}`];
  await git("init", "--bare", origin);
  await git(...tree, "add", "--all");
  await git(...tree, "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m.");
  await git("clone", pathToFileURL(origin).href, clone);
  return { dir, clone, [Symbol.asyncDispose]: () => Deno.remove(dir, { recursive: true }) };
}
