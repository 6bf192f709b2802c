// Loads configurations from text, in a folder that lasts for one call.
import { ok, throws } from "node:assert/strict";
import { dirname } from "node:path";
import { loadConfig } from "../../cli/config/config.ts";

export const KEY = "s3cr3t-0123456789-0123456789-0123456789";

/** `files` maps names to contents. `$DIR` in the Caddyfile stands for their folder. */
export function load(caddyfile, env = {}, files = {}) {
  const dir = Deno.makeTempDirSync({ prefix: "respire-config-" });
  if (typeof caddyfile === "string") caddyfile = caddyfile.replaceAll("$DIR", dir);
  try {
    for (const [name, content] of Object.entries({ Caddyfile: caddyfile, ...files })) {
      if (content === undefined) continue;
      Deno.mkdirSync(dirname(`${dir}/${name}`), { recursive: true });
      const bytes = typeof content === "string" ? new TextEncoder().encode(content) : content;
      Deno.writeFileSync(`${dir}/${name}`, bytes);
    }
    return loadConfig({
      "config": caddyfile === undefined ? undefined : `${dir}/Caddyfile`,
      "env-file": ".env" in files ? `${dir}/.env` : undefined,
    }, (name) => env[name]);
  } finally {
    Deno.removeSync(dir, { recursive: true });
  }
}

/** A site whose mercure block has `lines` from line 3, and then what a hub cannot do without. */
export function mercure(lines = "", siteLines = "") {
  return `:80 {
  mercure {
    ${lines}
    anonymous
    issuer https://app.example {
      publisher {
        jwt ${KEY}
      }
    }
  }
  ${siteLines}
}
`;
}

/** Asserts a refusal whose message matches, and holds no part of the key. */
export function refuses(action, pattern) {
  throws(action, ({ name, message }) => {
    message = message.replace(/\S*respire-config-\w+\//g, "");
    ok(name === "ConfigError" && pattern.test(message), `${name}: ${message}\nwanted ${pattern}`);
    ok(!message.includes("s3cr3t"), message);
    return true;
  }, `wanted ${pattern}`);
}
