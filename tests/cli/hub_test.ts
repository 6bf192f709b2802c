import { deepStrictEqual, match, ok, strictEqual } from "node:assert/strict";
import { Connection } from "@respire/respire/connection";
import { startHub } from "../support/hub_process.ts";
import { freePort } from "../support/ports.ts";
import { startRedis } from "../support/redis_server.ts";
import { until } from "../support/until.ts";
import { get, publish, subscribe, token } from "./_client.ts";
import { KEY, mercure } from "./_config.ts";
import { folder, respire } from "./_program.ts";

const KEYS = { MERCURE_PUBLISHER_JWT_KEY: KEY, MERCURE_SUBSCRIBER_JWT_KEY: KEY };
const ALLOW_ENV = "--allow-env=MERCURE_*,CADDY_*,SERVER_NAME,GLOBAL_OPTIONS,REDIS_URL";
const REDIS_CADDYFILE = `localhost {
    route {
        mercure {
            transport redis {
                url {$REDIS_URL}
                stream mercure
                size 10000
                history_limit 1000
            }
            publisher_jwt {$MERCURE_PUBLISHER_JWT_KEY}
            subscriber_jwt {$MERCURE_SUBSCRIBER_JWT_KEY}
        }
        respond 404
    }
}`;

async function check(caddyfile, { files, args = [], env } = {}) {
  using dir = folder({ Caddyfile: caddyfile, ...files });
  return await respire(["hub", "--check", "--config", "Caddyfile", ...args], {
    cwd: dir.path,
    env,
    permissions: [ALLOW_ENV, "--allow-read=."],
  });
}

Deno.test("hubs from a Caddyfile and from variables share one Redis, with the least permissions", async () => {
  await using redis = await startRedis();
  const env = { ...KEYS, REDIS_URL: redis.url };
  const permissions = ["--allow-net=127.0.0.1", ALLOW_ENV];
  using dir = folder({ Caddyfile: REDIS_CADDYFILE });
  await using a = await startHub({
    env,
    args: ["--config", `${dir.path}/Caddyfile`],
    permissions: [...permissions, `--allow-read=${dir.path}/Caddyfile`],
  });
  await using b = await startHub({
    env: { ...env, MERCURE_EXTRA_DIRECTIVES: "anonymous" },
    permissions,
  });
  await using stream = await subscribe(`${b.url}?match=news`);
  strictEqual(await publish(a.url, await token(), "hello"), 200);
  await stream.receives("hello");
  match((await get(`${a.adminUrl}/metrics`))[1], /^mercure_updates_total 1$/m);
  match((await get(`${b.adminUrl}/metrics`))[1], /^mercure_subscribers_connected 1$/m);
  deepStrictEqual([(await a.stop()).code, (await b.stop("SIGINT")).code], [0, 0]);
  for (const { logs, output } of [a, b]) strictEqual(logs.length, output.length, output.join("\n"));
});

Deno.test("a hub starts before Redis, and only its readiness follows Redis", async () => {
  await using redis = await startRedis({ config: ["requirepass s3cr3t"] });
  await redis.stop();
  const env = { REDIS_URL: `redis://:s3cr3t@127.0.0.1:${redis.port}` };
  await using hub = await startHub({ caddyfile: mercure("name main"), env, ready: false });
  const probe = (path) => get(`${hub.adminUrl}/mercure/health/${path}`);
  const statuses = async () =>
    (await Promise.all([probe("main/ready"), probe("live"), get(`${hub.origin}/healthz`)]))
      .map(([status]) => status);
  deepStrictEqual(await statuses(), [503, 200, 200]);
  await redis.start();
  await hub.ready();
  await hub.log("redis_ready");
  deepStrictEqual(await probe("ready"), [200, '{"status":"ok"}']);
  const from = hub.logs.length;
  await redis.stop();
  await hub.log("redis_unavailable", from);
  deepStrictEqual(await statuses(), [503, 200, 200]);
  ok(!`${hub.output}${await probe("ready")}`.includes("s3cr3t"));
  strictEqual((await probe("other/ready"))[0], 404);
  strictEqual((await get(`${hub.origin}/metrics`))[0], 404);
  strictEqual((await get(`${hub.adminUrl}/metrics`, { method: "POST" }))[0], 405);
  strictEqual((await hub.stop()).code, 0);
});

Deno.test("each refusal is logged with its own reason, and with no token", async () => {
  await using hub = await startHub({ caddyfile: mercure("cors_origins https://app.example") });
  const audience = hub.url;
  const reasons = [];
  async function refusal(request) {
    const from = hub.logs.length;
    await request();
    const entry = await hub.log("refused", from);
    reasons.push(entry.reason);
    return entry;
  }
  const tokens = await Promise.all([
    undefined,
    token({ audience, exp: "1h ago" }),
    token({ audience, key: "another" }),
    token({ audience: "https://other.example\n\x9b" }),
    token({ audience, topic: "sport" }),
  ]);
  const statuses = [];
  for (const jwt of tokens) statuses.push((await refusal(() => publish(hub.url, jwt, "x"))).status);
  deepStrictEqual(statuses, [401, 401, 401, 401, 403]);
  const headers = { origin: "https://other.example" };
  await refusal(async () => publish(hub.url, await token({ audience }), "x", { headers }));
  match((await refusal(() => get(`${hub.url}?topic=news`))).msg, /protocol_version_compatibility/);
  strictEqual(new Set(reasons).size, 7, reasons.join());
  strictEqual(hub.logs.length, hub.output.length);
  for (const secret of [KEY, "\x9b", ...tokens.slice(1)]) ok(!hub.output.join().includes(secret));
});

Deno.test("a full Redis is logged as a warning", async () => {
  await using redis = await startRedis();
  await using hub = await startHub({ caddyfile: mercure(), env: { REDIS_URL: redis.url } });
  await using admin = await Connection.connect(redis.url);
  await admin.command(["CONFIG", "SET", "maxmemory", "1"]);
  strictEqual(await publish(hub.url, await token({ audience: hub.url }), "x"), 503);
  const { level, msg } = await hub.log("refused");
  strictEqual(level, "warn");
  match(msg, /Redis is full/);
});

Deno.test("on SIGTERM a hub stops being ready, ends its streams and exits", async () => {
  await using hub = await startHub({ caddyfile: mercure("drain_timeout 500ms") });
  await using stream = await subscribe(`${hub.url}?match=news`);
  using _silentProbe = await Deno.connect({ port: Number(new URL(hub.adminUrl).port) });
  using stalled = await Deno.connect({ port: hub.port });
  await stalled.write(
    new TextEncoder().encode(
      `GET ${new URL(hub.url).pathname}?match=news HTTP/1.1\r\nHost: a\r\n\r\n`,
    ),
  );
  await stalled.read(new Uint8Array(1));
  const jwt = await token({ audience: hub.url });
  strictEqual(await publish(hub.url, jwt, "x".repeat(500_000)), 200);
  strictEqual((await hub.stop()).code, 0);
  strictEqual(await stream.ended, true);
  deepStrictEqual(hub.logs.slice(-2).map(({ event }) => event), ["draining", "stopped"]);
});

Deno.test("the probes answer through a drain, which a second signal cuts short", async () => {
  await using hub = await startHub({ caddyfile: mercure("drain_timeout 20d\nwrite_timeout 0") });
  await using _stream = await subscribe(`${hub.url}?match=news`);
  hub.signal("SIGTERM");
  await hub.log("draining");
  await until(async () => (await get(`${hub.origin}/healthz`))[0] === 503);
  match((await get(`${hub.adminUrl}/mercure/health/ready`)).join(), /^503,.*draining/);
  strictEqual((await get(`${hub.adminUrl}/mercure/health/live`))[0], 200);
  const again = setInterval(() => hub.stop(), 100);
  strictEqual((await hub.exited.finally(() => clearInterval(again))).code, 1);
});

Deno.test("a hub behind a trusted proxy takes its audience from the proxy", async () => {
  const port = freePort();
  await using hub = await startHub({
    listen: false,
    env: {
      ...KEYS,
      SERVER_NAME: `:${port}`,
      MERCURE_EXTRA_DIRECTIVES: "playground\ncors_origins http://127.0.0.1:8000\n",
      GLOBAL_OPTIONS:
        "default_bind 127.0.0.1\nadmin off\nservers {\n trusted_proxies static private_ranges\n}",
    },
  });
  deepStrictEqual([hub.origin, hub.adminUrl], [`http://127.0.0.1:${port}`, undefined]);
  await using stream = await subscribe(`${hub.url}?match=news`);
  const jwt = await token({
    issuer: "https://localhost",
    audience: "https://a.example/.well-known/mercure",
  });
  const headers = { "x-forwarded-proto": "https", "x-forwarded-host": "a.example" };
  strictEqual(await publish(hub.url, jwt, "direct"), 401);
  strictEqual(await publish(hub.url, jwt, "proxied", { headers }), 200);
  await stream.receives("proxied");
});

Deno.test("tls with a certificate and its key gives HTTP/2, and another key is refused", async () => {
  using dir = folder();
  for (const name of ["a", "b"]) {
    const args = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=hub
      -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE
      -keyout ${name}.key -out ${name}.pem`.split(/\s+/);
    ok((await new Deno.Command("openssl", { args, cwd: dir.path }).output()).success);
  }
  const site = (cert, key) =>
    mercure("", `tls ${dir.path}/${cert} ${dir.path}/${key}`).replace(":80", "hub.example");
  await using hub = await startHub({ caddyfile: site("a.pem", "a.key") });
  const caCerts = [await Deno.readTextFile(`${dir.path}/a.pem`)];
  using client = Deno.createHttpClient({ caCerts, http1: false });
  await using stream = await subscribe(`${hub.url}?match=news`, { client });
  ok(hub.url.startsWith("https://"));
  strictEqual(
    await publish(hub.url, await token({ audience: hub.url }), "secure", { client }),
    200,
  );
  await stream.receives("secure");

  const parts = [await Deno.readTextFile(`${dir.path}/a.key`), caCerts[0]];
  for (const blocks of [parts, parts.toReversed()]) {
    await Deno.writeTextFile(`${dir.path}/both.pem`, `Bag Attributes\n${blocks.join("")}`);
    await using combined = await startHub({ caddyfile: site("both.pem", "both.pem") });
    strictEqual(await (await fetch(`${combined.origin}/healthz`, { client })).text(), "ok");
  }

  for (
    const [cert, key, pattern] of [
      ["a.pem", "b.key", /Caddyfile:11: \S+ is not the key of/],
      ["a.key", "a.pem", /Caddyfile:11: \S+ is not a PEM certificate/],
    ]
  ) {
    await Deno.writeTextFile(`${dir.path}/Caddyfile`, site(cert, key));
    match((await respire(["hub", "--check", "-c", `${dir.path}/Caddyfile`])).stderr, pattern);
  }
});

Deno.test("--check accepts a good configuration without the network", async () => {
  const files = { ".env": `REDIS_URL=redis://127.0.0.1:${freePort()}\r\n` };
  const args = ["--listen", "127.0.0.1:0", "--env-file", ".env"];
  const { code, stdout, stderr } = await check(REDIS_CADDYFILE, { files, args, env: KEYS });
  deepStrictEqual([code, stdout], [0, "Caddyfile is valid\n"], stderr);
  match(JSON.parse(stderr.split("\n")[1]).msg, /accept Mercure 0\.x/);
});

Deno.test("--check gives what the hub or the transport refuses a line too", async () => {
  for (
    const [caddyfile, pattern] of [
      [
        mercure("heartbeat 1s\nmax_topics 1001"),
        /^respire hub: Caddyfile:4: max_topics: it is 1001/,
      ],
      [mercure("cors_origins app.example"), /Caddyfile:3: cors_origins: /],
      [mercure(`subscriber_jwt ${KEY} RS256`), /Caddyfile:3: subscriber_jwt: /],
      [mercure().replace(KEY, `${KEY} ES256`), /Caddyfile:7: jwt: /],
      [mercure("transport_url mysql://:s3cr3t@127.0.0.1"), /Caddyfile:3: .*redis/],
      [
        `{\nservers {\ntrusted_proxies static 10/99\n}\n}\n${mercure()}`,
        /Caddyfile:3: trusted_proxies: /,
      ],
      [mercure().replace(":80", "localhost"), /Caddyfile:1: .*automatic HTTPS/],
    ]
  ) {
    const { code, stderr } = await check(caddyfile);
    strictEqual(code, 1, stderr);
    match(stderr, pattern);
    ok(!stderr.includes("s3cr3t"), stderr);
  }
});

Deno.test("a port that is taken is an error that names the flag", async () => {
  using taken = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  for (const [flag, other] of [["--listen", "--admin-listen"], ["--admin-listen", "--listen"]]) {
    const args = ["hub", flag, `127.0.0.1:${taken.addr.port}`, other, "127.0.0.1:0"];
    const { code, stderr } = await respire(args, { env: KEYS });
    strictEqual(code, 1);
    match(stderr, new RegExp(`cannot listen on 127.0.0.1:${taken.addr.port} .* with ${flag} `));
  }
});
