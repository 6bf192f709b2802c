import { DEFAULT_PATH } from "../../hub/_internal.ts";
import { ConfigError } from "./config_error.ts";
import { type Directive, nameOf } from "./directive.ts";

const GROUPS = ["route", "handle", "handle_path"];
/** Caddy's directives, and its best-known plugins', that keep some clients out. */
const GUARDS = [
  "basic_auth",
  "basicauth",
  "forward_auth",
  "authenticate",
  "authorize",
  "jwtauth",
  "oidc",
  "rate_limit",
  "crowdsec",
  "appsec",
  "coraza_waf",
  "defender",
];

/** Whether a request for the hub passes a matcher. */
type Reach = "always" | "sometimes" | "never";

function reachOfPath(pattern: string): Reach {
  const path = pattern.toLowerCase();
  const [prefix, ...rest] = path.split("*");
  const covers = rest.length > 0 && DEFAULT_PATH.startsWith(prefix);
  if (path === DEFAULT_PATH || (covers && rest.join("") === "")) return "always";
  // A pattern such as *.php ends where no path of the hub's does.
  if (covers && !/\.\w+$/.test(path)) return "sometimes";
  return path.startsWith(`${DEFAULT_PATH}/`) ? "sometimes" : "never";
}

/** A named matcher, whose conditions must all hold. Only paths can be judged here. */
function reachOfDefinition({ words, block = [] }: Directive): Reach {
  const conditions = words.length > 1 ? [words.slice(1)] : block.map((line) => line.words);
  const texts = conditions.map((words) => words.map(({ text }) => text));
  const reachOfPaths = (paths: string[]) => {
    const reaches = paths.map(reachOfPath);
    return (["always", "sometimes"] as const).find((reach) => reaches.includes(reach)) ?? "never";
  };
  const paths = texts.filter(([kind]) => kind === "path").flatMap((words) => words.slice(1));
  const reaches = texts.map(([kind, ...args]): Reach => {
    if (kind === "path") return reachOfPaths(paths);
    if (kind !== "not" || args[0] !== "path") return "sometimes";
    return reachOfPaths(args.slice(1)) === "always" ? "never" : "sometimes";
  });
  return (["never", "sometimes"] as const).find((reach) => reaches.includes(reach)) ?? "always";
}

function deniesRequests(directive: Directive): boolean {
  const name = nameOf(directive);
  if (name === "abort" || name === "error") return true;
  return name === "respond" && directive.words.some(({ text }) => /^[45]\d\d$/.test(text));
}

/** An error for a setting whose loss would let in clients that Caddy kept out. */
export function guardError({ place }: Directive, what: string): ConfigError {
  return new ConfigError(
    place,
    `${what} guards access to the hub, and Respire would not enforce it: ` +
      "move it to a proxy in front, or remove it",
  );
}

/** What a site's directives come to, once `route`, `handle` and `invoke` are opened. */
export interface Routes {
  hubs: Directive[];
  /** For the first directive that would keep a client from a hub in this site. */
  refusal?: ConfigError;
  others: Directive[];
}

/** Finds the `mercure` blocks of a site. `named` holds the file's `&(name)` routes. */
export function readRoutes(site: Directive[], named: Map<string, Directive[]>): Routes {
  const routes: Routes = { hubs: [], others: [] };
  const invoked = new Set<string>();

  function walk(lines: Directive[], outer: Reach, inherited: Map<string, Reach>): void {
    const definitions = lines.filter((line) => nameOf(line).startsWith("@"));
    const matchers = definitions.length > 0 ? new Map(inherited) : inherited;
    for (const line of definitions) matchers.set(nameOf(line), reachOfDefinition(line));

    for (const line of lines) {
      const [name, matcher = "*"] = line.words.map(({ text }) => text);
      if (name.startsWith("@")) continue;
      const own = matcher.startsWith("@")
        ? matchers.get(matcher) ?? "sometimes"
        : reachOfPath(matcher.startsWith("/") ? matcher : "*");
      const reach = outer === "never" || own === "always" ? outer : own;
      if (name === "mercure") {
        routes.hubs.push(line);
        if (reach === "sometimes") {
          routes.refusal ??= guardError(line, "the matcher around mercure");
        }
        if (reach !== "never") continue;
        const problem = `Respire serves the hub at ${DEFAULT_PATH}: take mercure out of this path`;
        routes.refusal ??= new ConfigError(line.place, problem);
      } else if (GROUPS.includes(name)) {
        walk(line.block ?? [], reach, matchers);
      } else if (name === "invoke") {
        const route = line.words.at(-1)!.text;
        // Once for each reach is enough to judge it, and ends a route that invokes itself.
        if (invoked.has(`${reach} ${route}`)) continue;
        invoked.add(`${reach} ${route}`);
        walk(named.get(route) ?? [], reach, matchers);
      } else if (
        GUARDS.includes(name) ? reach !== "never" : reach === "sometimes" && deniesRequests(line)
      ) {
        routes.refusal ??= guardError(line, name);
      } else {
        routes.others.push(line);
      }
    }
  }

  walk(site, "always", new Map());
  return routes;
}
