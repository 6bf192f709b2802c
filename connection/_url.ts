import type { Address, TcpAddress } from "./_address.ts";
import { MAX_DELAY } from "./_check_range.ts";
import { parseGoDuration } from "./_go_duration.ts";
import type { Credentials } from "./client_options.ts";

/** What a URL says about TLS. */
export interface UrlTls {
  caFile?: string;
  certFile?: string;
  keyFile?: string;
  serverName?: string;
  skipVerify?: boolean;
}

/** How the servers behind a URL are arranged. */
export type Topology =
  | { kind: "single"; address: Address }
  | { kind: "cluster"; seeds: TcpAddress[] }
  | { kind: "sentinel"; seeds: TcpAddress[]; masterName: string; credentials?: Credentials };

/** All that a URL says. Timeouts are in milliseconds. */
export interface RedisUrl {
  topology: Topology;
  /** For the servers that hold data, as opposed to Sentinels. */
  credentials?: Credentials;
  database: number;
  tls?: UrlTls;
  clientName?: string;
  protocol?: 2 | 3;
  dialTimeout?: number;
  readTimeout?: number;
  writeTimeout?: number;
}

const REDIS_PORT = 6379;
const SENTINEL_PORT = 26379;

const TLS_OPTIONS = "tls_ca_file tls_cert_file tls_key_file tls_server_name skip_verify".split(" ");
const OPTIONS = new Set([
  ..."addr client_name cluster db dial_timeout master_name password protocol".split(" "),
  ..."read_timeout username write_timeout".split(" "),
  ...TLS_OPTIONS,
]);

/** These tune go-redis's pool and retries. A URL that is shared with a Go service may have them. */
const IGNORED_OPTIONS = new Set(
  `conn_max_idle_time conn_max_lifetime conn_max_lifetime_jitter context_timeout_enabled
  dialer_retries dialer_retry_timeout idle_timeout max_active_conns max_concurrent_dials
  max_conn_age max_idle_conns max_redirects max_retries max_retry_backoff min_idle_conns
  min_retry_backoff pool_fifo pool_size pool_timeout read_buffer_size read_only route_by_latency
  route_randomly write_buffer_size`.split(/\s+/),
);

/** No message quotes the URL or a value from it, since any part may be a misplaced password. */
function invalid(reason: string): TypeError {
  return new TypeError(`Cannot use the Redis URL: ${reason}`);
}

/** Parses a URL as go-redis and `redis-cli` write them. Throws a `TypeError` that names the cause. */
export function parseRedisUrl(input: string | URL): RedisUrl {
  if (typeof input !== "string" && !(input instanceof URL)) {
    throw invalid(`it must be a string or a URL, not ${typeof input}`);
  }
  const given = String(input).trim();
  if (given === "") throw invalid("it is empty");
  const text = /^([a-z][a-z\d+.-]*:\/\/|unix:\/)/i.test(given) ? given : `redis://${given}`;
  try {
    return parse(text);
  } catch (error) {
    // A delimiter in a password cuts it in two, and its tail would be quoted as an option's name.
    const strayAt = /^unix:/i.test(text) ? /[?#].*@/s : /\/\/.*[/?#].*@/s;
    if (!strayAt.test(text.replace(/([?&])(password|username|client_name)=[^&]*/g, "$1"))) {
      throw error;
    }
    throw invalid('a "/", "?" or "#" in a password must be percent-encoded');
  }
}

function parse(text: string): RedisUrl {
  // The URL standard allows no user and no port without a host, where Redis clients do.
  const url = URL.parse(
    text.replace(/^([^/]*\/\/(?:[^/?#]*@)?)(?=(:\d+)?([/?]|$))/, "$1localhost"),
  );
  if (!url) throw invalid("it must look like redis://user:password@host:6379/0");
  if (!["redis:", "rediss:", "unix:"].includes(url.protocol)) {
    throw invalid(`the scheme must be redis, rediss or unix, not ${url.protocol.slice(0, -1)}`);
  }
  if (text.includes("#")) throw invalid('a "#" must be written as %23');
  const query = url.searchParams;
  checkNames(query);

  const userinfo = parseUserinfo(url, text);
  const topology = parseTopology(url, userinfo);
  // As in go-redis, the userinfo of a Sentinel URL is for the Sentinels.
  const fallback = topology.kind === "sentinel" ? undefined : userinfo;
  const username = query.get("username") || fallback?.username;
  const password = query.get("password") ?? fallback?.password ?? "";

  const database = query.get("db") ?? (url.protocol === "unix:" ? "" : url.pathname.slice(1));
  if (!/^\d{0,9}\/?$/.test(database)) throw invalid("the database must be a whole number");
  if (topology.kind === "cluster" && parseInt(database) > 0) {
    throw invalid("a Cluster has database 0 only");
  }
  const protocol = query.get("protocol");
  if (protocol !== null && protocol !== "2" && protocol !== "3") {
    throw invalid("protocol must be 2 or 3");
  }
  return {
    topology,
    credentials: username || password ? { username, password } : undefined,
    database: parseInt(database) || 0,
    tls: parseTls(url),
    clientName: query.get("client_name") || undefined,
    protocol: protocol === null ? undefined : protocol === "3" ? 3 : 2,
    dialTimeout: parseDuration(query, "dial_timeout"),
    readTimeout: parseDuration(query, "read_timeout"),
    writeTimeout: parseDuration(query, "write_timeout"),
  };
}

function checkNames(query: URLSearchParams): void {
  let previous = "";
  for (const name of query.keys()) {
    if (!OPTIONS.has(name) && !IGNORED_OPTIONS.has(name)) {
      const which = previous === "password"
        ? 'the option after password is unknown (write a "&" in a password as %26)'
        : `the option ${JSON.stringify(name)} is unknown`;
      throw invalid(`${which}; the options are ${[...OPTIONS].join(", ")}`);
    }
    if (name !== "addr" && query.getAll(name).length > 1) throw invalid(`${name} is given twice`);
    previous = name;
  }
}

function decode(text: string, what: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    throw invalid(`the ${what} is not percent-encoded UTF-8 (write a "%" as %25)`);
  }
}

function parseUserinfo(url: URL, text: string): Credentials | undefined {
  if (!url.username && !url.password) return undefined;
  // `redis-cli` reads `secret@host` as a password. The parsed URL no longer shows the colon.
  if (!/^[^/]*\/\/[^/?#]*:[^/?#]*@/.test(text)) {
    return { password: decode(url.username, "password") };
  }
  return {
    username: decode(url.username, "user name") || undefined,
    password: decode(url.password, "password"),
  };
}

function parseTopology(url: URL, userinfo: Credentials | undefined): Topology {
  const query = url.searchParams;
  const masterName = query.get("master_name");
  const cluster = parseBoolean(query, "cluster") ?? (query.has("addr") && masterName === null);
  if (url.protocol === "unix:") {
    if (cluster || masterName !== null) throw invalid("a Cluster or a Sentinel needs TCP");
    if (url.pathname.length < 2 || (url.host !== "" && url.host !== "localhost")) {
      throw invalid("a socket must look like unix:///run/redis.sock");
    }
    return { kind: "single", address: { path: decode(url.pathname, "path") } };
  }
  const port = masterName === null ? REDIS_PORT : SENTINEL_PORT;
  const seeds = [url.host, ...query.getAll("addr")].map((host) => parseHost(host, port));
  if (masterName !== null) {
    if (cluster) throw invalid("master_name and cluster exclude each other");
    if (masterName === "") throw invalid("master_name is empty");
    return { kind: "sentinel", seeds, masterName, credentials: userinfo };
  }
  if (cluster) return { kind: "cluster", seeds };
  if (seeds.length > 1) throw invalid("addr needs a Cluster or a master_name");
  return { kind: "single", address: seeds[0] };
}

function parseHost(text: string, defaultPort: number): TcpAddress {
  const match = /^(?:\[([\da-f:.]+)\]|([\w.-]+))(?::(\d+))?$/i.exec(text);
  if (!match) throw invalid("an address must look like host:6379 or [::1]:6379");
  const port = Number(match[3] ?? defaultPort);
  if (port < 1 || port > 65535) throw invalid("a port must be from 1 to 65535");
  return { host: match[1] ?? match[2], port };
}

function parseTls(url: URL): UrlTls | undefined {
  const query = url.searchParams;
  for (const name of TLS_OPTIONS.filter((name) => query.has(name))) {
    if (url.protocol !== "rediss:") throw invalid(`${name} needs the scheme rediss`);
    if (query.get(name) === "") throw invalid(`${name} is empty`);
  }
  if (url.protocol !== "rediss:") return undefined;
  if (query.has("tls_cert_file") !== query.has("tls_key_file")) {
    throw invalid("tls_cert_file and tls_key_file need each other");
  }
  return {
    caFile: query.get("tls_ca_file") ?? undefined,
    certFile: query.get("tls_cert_file") ?? undefined,
    keyFile: query.get("tls_key_file") ?? undefined,
    serverName: query.get("tls_server_name") ?? undefined,
    skipVerify: parseBoolean(query, "skip_verify"),
  };
}

function parseBoolean(query: URLSearchParams, name: string): boolean | undefined {
  const text = query.get(name);
  if (text === null) return undefined;
  if (!["true", "1", "false", "0"].includes(text)) throw invalid(`${name} must be true or false`);
  return text === "true" || text === "1";
}

/** Reads whole seconds, where 0 or less is no limit, or a Go duration such as `1m30s`. */
function parseDuration(query: URLSearchParams, name: string): number | undefined {
  const text = query.get(name);
  if (text === null) return undefined;
  const total = /^-?\d+$/.test(text) ? Math.max(0, Number(text) * 1000) : parseGoDuration(text);
  if (total === undefined) throw invalid(`${name} must be a duration such as 5s or 500ms`);
  if (total > MAX_DELAY) throw invalid(`${name} must be under 24 days`);
  return Math.ceil(total);
}
