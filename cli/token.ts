import { decodeJwt } from "jose";
import { DEFAULT_PATH } from "../hub/_internal.ts";
import {
  type Access,
  createToken,
  type Dialect,
  type KeyOptions,
  type Role,
  TokenError,
  TokenVerifier,
  type TopicMatcher,
} from "../hub/auth/mod.ts";
import { PatternCompiler } from "../hub/patterns/mod.ts";
import {
  type Command,
  defineCommand,
  type Flags,
  UsageError,
  writeErr,
  writeOut,
} from "./_command.ts";
import { escapeControls } from "./_escape.ts";
import { type Config, CONFIG_OPTIONS, loadConfig } from "./config/config.ts";
import { originOf } from "./config/listeners.ts";
import { readText } from "./config/read_text.ts";

const SECONDS: Record<string, number> = { s: 1, m: 60, h: 3600, d: 86_400 };

const MINT_OPTIONS = {
  "publish": { type: "string", multiple: true },
  "subscribe": { type: "string", multiple: true },
  "publish-pattern": { type: "string", multiple: true },
  "subscribe-pattern": { type: "string", multiple: true },
  "payload": { type: "string" },
  "subject": { type: "string" },
  "expires-in": { type: "string" },
  "dialect": { type: "string" },
  "issuer": { type: "string" },
  "key": { type: "string" },
  "key-id": { type: "string" },
  "algorithm": { type: "string" },
} as const;

const OPTIONS = {
  ...CONFIG_OPTIONS,
  ...MINT_OPTIONS,
  "audience": { type: "string" },
  "explain": { type: "string" },
} as const;

type TokenFlags = Flags<typeof OPTIONS>;

/** The hub as its tokens see it. */
interface Target {
  verifier: TokenVerifier;
  audience: string;
  base: string;
  /** Set if the hub takes its audience from each request, so that this one is a guess. */
  guess?: string;
  /** Whether a request to this URL would make it the audience. */
  servesAt(url: string): boolean;
}

function targetOf({ hub, site }: Config, flag: string | undefined): Target {
  const { maxMatchers, maxPatternLength, path = DEFAULT_PATH } = hub;
  const patterns = new PatternCompiler({ maxPatternLength });
  const verifier = new TokenVerifier(hub, patterns, {
    maxMatchers,
    maxLegacyMatchers: maxMatchers,
  });
  const url = URL.parse(path, hub.publicUrls?.[0] ?? originOf(site))?.href ??
    `https://localhost${path}`;
  const audience = flag ?? hub.resourceIdentifier ?? url;
  const known = flag ?? hub.resourceIdentifier ?? hub.publicUrls ?? verifier.compatibility;
  return {
    verifier,
    audience,
    base: /^https?:/.test(audience) && URL.canParse(audience) ? audience : url,
    servesAt(text) {
      const origin = URL.parse(text)?.origin;
      if ((flag ?? hub.resourceIdentifier) || !/^https?:/.test(text)) return false;
      const isPublic = hub.publicUrls?.some((url) => URL.parse(url)?.origin === origin) ?? true;
      return isPublic && text === origin + path;
    },
    guess: known
      ? undefined
      : `The hub's URL is taken to be ${url}. If clients use another, give it with --audience.\n`,
  };
}

function readExpiry(text = "1h"): Date {
  const [, count, unit] = /^([1-9]\d{0,7})([smhd])$/.exec(text) ?? [];
  if (count) return new Date(Date.now() + Number(count) * SECONDS[unit] * 1000);
  throw new UsageError(
    `--expires-in takes a time such as 90s, 15m, 12h or 30d, not ${JSON.stringify(text)}`,
  );
}

function readPayload(text: string | undefined): Record<string, unknown> | undefined {
  if (text === undefined) return undefined;
  try {
    if (text.trimStart().startsWith("{")) return JSON.parse(text);
  } catch {
    // Refused below.
  }
  throw new UsageError(`--payload takes a JSON object, such as '{"name":"Ada"}'`);
}

/** The issuer to sign as, or none for the top-level keys, with its keys. */
function chooseIssuer(
  { hub }: Config,
  role: Role,
  id: string | undefined,
): { id?: string } & Partial<Record<Role, KeyOptions>> {
  const issuers = hub.issuers?.filter((issuer) => issuer[role]) ?? [];
  const chosen = id === undefined ? issuers : issuers.filter((issuer) => issuer.id === id);
  if (chosen.length === 1) return chosen[0];
  if (chosen.length === 0 && hub[role]) return { ...hub, id };
  if (issuers.length === 0) throw new Error(`The hub has no key for ${role}s`);
  throw new UsageError(
    `Choose --issuer from those with a key for ${role}s: ${issuers.map(({ id }) => id).join(", ")}`,
  );
}

function signingKey(configured: KeyOptions, role: Role, flags: TokenFlags) {
  if ("key" in configured && (configured.algorithm ?? "HS256").startsWith("HS")) {
    if (flags.key === undefined) return configured;
    throw new UsageError(
      `The hub's ${role} key is a shared secret, which signs too: leave out --key`,
    );
  }
  if (flags.key === undefined) {
    throw new UsageError(
      `The hub has only the public key for ${role}s: give the private one with --key FILE`,
    );
  }
  const key = readText(flags.key, "--key");
  if ("key" in configured) return { key, algorithm: configured.algorithm };
  const algorithm = flags.algorithm ?? configured.algorithms?.[0];
  if (algorithm) return { key, algorithm };
  throw new UsageError(
    "The hub's key set takes several algorithms: name the key's with --algorithm",
  );
}

async function mint(config: Config, target: Target, flags: TokenFlags): Promise<void> {
  const role = flags.publish || flags["publish-pattern"] ? "publisher" : "subscriber";
  const issuer = chooseIssuer(config, role, flags.issuer);
  const dialect = (flags.dialect ?? (issuer.id === undefined ? "0.x" : "1.0")) as Dialect;
  if (dialect !== "1.0" && dialect !== "0.x") throw new UsageError("--dialect is 1.0 or 0.x");
  const matchType = dialect === "1.0" ? "urlpattern" : "uritemplate";
  const topics = (action: "publish" | "subscribe"): TopicMatcher[] => [
    ...flags[action] ?? [],
    ...(flags[`${action}-pattern`] ?? []).map((match) => ({ match, matchType } as const)),
  ];
  const grants = {
    publish: topics("publish"),
    subscribe: topics("subscribe"),
    payload: readPayload(flags.payload),
    subject: flags.subject,
    expiresAt: readExpiry(flags["expires-in"]),
  };
  const modern = dialect === "1.0";
  const token = await createToken(grants, {
    ...signingKey(issuer[role]!, role, flags),
    keyId: flags["key-id"],
    dialect,
    issuer: issuer.id ?? (modern ? new URL(target.base).origin : undefined),
    audience: modern ? target.audience : undefined,
  });

  const verdict = await verify(target, token, role);
  if (verdict instanceof TokenError) {
    if (verdict.code !== "keys_unavailable") {
      throw new Error(`The hub would refuse the token. ${verdict.message}`);
    }
    writeErr(`The token could not be checked. ${verdict.message}\n`);
  }
  if (
    role === "publisher" && grants.subscribe.length > 0 &&
    await verify(target, token, "subscriber") instanceof TokenError
  ) {
    writeErr(
      "This token only publishes, as subscribers have another key. Mint theirs on its own.\n",
    );
  }
  if (grants.publish.length + grants.subscribe.length === 0) {
    writeErr(
      "This token receives only public updates. Add --publish or --subscribe to grant more.\n",
    );
  }
  if (modern && target.guess) writeErr(target.guess);
  await writeOut(`${token}\n`);
}

async function verify(
  { verifier, audience, base }: Target,
  token: string,
  role: Role,
): Promise<Access | TokenError> {
  try {
    return await verifier.verify(token, role, audience, base);
  } catch (error) {
    if (error instanceof TokenError) return error;
    throw error;
  }
}

function describe(access: Access, role: Role): string[] {
  const action = role === "publisher" ? "publish" : "subscribe";
  const rows = [
    ["dialect", access.dialect],
    ...access.subject === undefined ? [] : [["subject", access.subject]],
    [
      "expires",
      access.expiresAt === undefined ? "never" : new Date(access.expiresAt).toISOString(),
    ],
  ];
  for (const { type, pattern, test } of access[action]) {
    const payload = action === "subscribe" ? access.payload(pattern) : undefined;
    const kind = pattern === "*" ? "every topic" : test ? type : "exact";
    rows.push([
      action,
      `${pattern} (${kind})${payload === undefined ? "" : `, payload ${JSON.stringify(payload)}`}`,
    ]);
  }
  if (action === "subscribe" || access.publishesAnywhere) {
    rows.push([action, "public updates on any topic"]);
  } else if (access.publish.length === 0) rows.push([action, "nothing"]);
  return rows.map(([name, value]) => `  ${name.padEnd(11)}${value}`);
}

async function explain(target: Target, argument: string): Promise<number> {
  const text = argument === "-" ? await new Response(Deno.stdin.readable).text() : argument;
  const token = text.trim().replace(/^(?:authorization:\s*)?bearer\s+/i, "");
  const lines: string[] = [];
  let code = 1;
  let restsOnGuess = false;
  for (const role of ["publisher", "subscriber"] as const) {
    let verdict = await verify(target, token, role);
    let condition = "";
    if (verdict instanceof TokenError && verdict.code === "wrong_audience") {
      const url = [decodeJwt(token).aud].flat().map(String).find(target.servesAt);
      if (url) verdict = await verify({ ...target, audience: url, base: url }, token, role);
      condition = ` if clients reach the hub at ${url}`;
    }
    if (verdict instanceof TokenError) {
      lines.push(`As a ${role}: refused`, `  ${verdict.message}`);
      restsOnGuess ||= verdict.code === "wrong_audience";
    } else {
      lines.push(`As a ${role}: accepted${condition}`, ...describe(verdict, role));
      restsOnGuess ||= !condition;
      code = 0;
    }
  }
  if (target.guess && restsOnGuess) writeErr(target.guess);
  await writeOut(`${lines.map(escapeControls).join("\n")}\n`);
  return code;
}

/** The `token` command. */
export const command: Command = defineCommand({
  usage: "token [OPTIONS]",
  help: `
Prints a token signed with the hub's key: the publishers' if it grants publishing, else the
subscribers'. With --explain, says what the hub would grant a token, or why it would refuse it.

Options:
  -c, --config FILE                The hub's Caddyfile. Without it, the MERCURE_* variables
      --env-file FILE              Variables to add to the environment
      --audience URL               The hub's URL as clients use it, or its resource_identifier
      --explain JWT                Explain a token ("-" reads it); exit with 1 if it is refused
      --publish TOPIC              Grant publishing on a topic, or on all with '*'; repeatable
      --subscribe TOPIC            Grant a topic's private updates; repeatable
      --publish-pattern PATTERN    The same for a URL pattern, or in 0.x a URI template
      --subscribe-pattern PATTERN
      --payload JSON               An object to show on the token's subscriptions
      --subject ID                 Whom the token is for
      --expires-in TIME            Such as 90s, 15m, 12h or 30d (1h)
      --dialect 1.0|0.x            By default 1.0, or 0.x for publisher_jwt and subscriber_jwt
      --issuer ID                  The issuer to sign as, if the hub has several
      --key FILE                   The private key in PEM, if the hub has a public one
      --key-id KID                 For a key set: the key's kid
      --algorithm ALG              For a key set: the key's algorithm

Examples:
  respire token --config Caddyfile --publish '*'
  respire token --subscribe-pattern '/users/42/*' --subject 42 --expires-in 15m
  respire token --config Caddyfile --explain "$JWT"`,
  options: OPTIONS,
  async run(flags, operands) {
    // Not quoted back: it may be a token.
    if (operands.length > 0) {
      throw new UsageError(
        "Give each topic its own --publish or --subscribe, and a token --explain",
      );
    }
    const stray = Object.keys(MINT_OPTIONS).find((name) => name in flags);
    if (flags.explain !== undefined && stray) {
      throw new UsageError(`--explain does not go with --${stray}`);
    }
    const config = loadConfig(flags);
    const target = targetOf(config, flags.audience);
    return await (flags.explain === undefined
      ? mint(config, target, flags)
      : explain(target, flags.explain));
  },
});
