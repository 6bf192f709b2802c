import { deepStrictEqual, match, ok, strictEqual } from "node:assert/strict";
import { resolveAdmin, resolveListeners } from "../../cli/config/listeners.ts";
import { KEY, load, mercure, refuses } from "./_config.ts";

const HUB = `mercure {\n anonymous\n publisher_jwt ${KEY}\n}`;
const at = (address, siteLines) => mercure("", siteLines).replace(":80", address);

function listeners(caddyfile, listen) {
  return resolveListeners(load(caddyfile).site, listen).listeners
    .map(({ hostname = "", port }) => `${hostname}:${port}`);
}

Deno.test("the mercure block is found wherever Caddy allows it", () => {
  for (
    const text of [
      `:80\n${HUB}\nrespond 404`,
      `:80,\nhttp://b {\n${HUB}\n}`,
      `:80 {\nroute {\n${HUB}\nrespond 404\n}\n}`,
      `:80 {\nhandle /.well-known/mercure* {\n${HUB}\n}\nhandle {\nabort\n}\n}`,
      `:80 {\n@hub path /.well-known/*\nroute @hub {\n${HUB}\n}\n}`,
      `&(hub) {\n${HUB}\n}\n:80 {\ninvoke hub\n}`,
      `:81 {\nbasic_auth {\n}\n}\n:80 {\n${HUB}\n}`,
    ]
  ) deepStrictEqual(listeners(text), [":80"]);
});

Deno.test("a file with no hub, two hubs or a misplaced block says so", () => {
  for (
    const [text, pattern] of [
      ["", /^Caddyfile: there is no mercure block/],
      [":80 {\nmercury {\n}\n}", /^Caddyfile:2: .* did you mean "mercure"/],
      [HUB, /^Caddyfile:1: mercure must be inside a site/],
      [
        `:80 {\n${HUB}\n}\n:81 {\n${HUB}\n}`,
        /^Caddyfile:8: a process runs one hub, and Caddyfile:2/,
      ],
      [`${mercure()}{\n}`, /^Caddyfile:13: this block has no address/],
      [`:80\n{\n${HUB}\n}`, /^Caddyfile:2: move this \{ to the end of the line before/],
      [`${mercure()}anonymous`, /^Caddyfile:13: this line is outside every site/],
      [
        `:80 {\nhandle_path /hub/* {\n${HUB}\n}\n}`,
        /^Caddyfile:3: .* take mercure out of this path/,
      ],
    ]
  ) refuses(() => load(text), pattern);
});

Deno.test("Caddy's other settings are named once, and their values never", () => {
  const lines = `encode gzip\nlog\nheader A ${KEY}\nheader B 2\ntls internal`;
  const text = `{\nemail a@b.example\n}\n${mercure("transport local", lines)}:81 {\n}`;
  const [warning, ...others] = load(text).warnings;
  match(
    warning,
    /: email, encode, log, header, tls without a certificate and key, the site at \S+:20\.$/,
  );
  deepStrictEqual(others, []);
});

Deno.test("a setting that guards the hub is refused, and one that guards other paths is not", () => {
  for (
    const lines of [
      `basic_auth {\nadmin ${KEY}\n}`,
      "basicauth /.well-known/* {\n}",
      "basic_auth /.well-known/mercure/subscriptions* {\n}",
      "route {\nforward_auth auth:9091\n}",
      "rate_limit {\n}",
      "tls a b {\nclient_auth {\n}\n}",
      "@out not remote_ip private_ranges\nrespond @out 403",
      "@out {\nmethod POST\npath /.well-known/mercure\n}\nabort @out",
      "@out not client_ip 10.0.0.0/8\nhandle @out {\nerror 401\n}",
      "respond /.well-known/mercure/subscriptions* 403",
    ]
  ) {
    refuses(
      () => load(mercure("", lines)),
      /^Caddyfile:1\d: \w+ guards access .* move it to a proxy/,
    );
  }
  for (const hub of [`handle @in {\n${HUB}\n}`, HUB.replace("mercure", "mercure @in")]) {
    refuses(
      () => load(`:80 {\n@in remote_ip 10.0.0.0/8\n${hub}\n}`),
      /matcher around mercure guards/,
    );
  }
  for (
    const lines of [
      "basic_auth /admin/* {\n}",
      "handle /admin* {\nforward_auth auth:9091\n}",
      "@php path *.php /private/*\nerror @php 404",
      "@app {\nnot path /.well-known/mercure*\nmethod POST\n}\nbasic_auth @app {\n}",
      'respond "Not Found" 404',
    ]
  ) ok(load(mercure("", lines)).hub.anonymous);
});

Deno.test("the site's addresses and bind give the listeners, unless --listen does", () => {
  deepStrictEqual(listeners(at(":8080")), [":8080"]);
  deepStrictEqual(listeners(at("http://")), [":80"]);
  deepStrictEqual(listeners(at("hub:80, http://a.example http://[::1]:81")), [":80", ":81"]);
  deepStrictEqual(listeners(at(":80", "bind 127.0.0.1 [::1]")), ["127.0.0.1:80", "::1:80"]);
  deepStrictEqual(listeners(`{\nhttp_port 81\ndefault_bind ::1\n}\n${at("http://a")}`), ["::1:81"]);
  deepStrictEqual(listeners(at("a.example"), { hostname: "::1", port: 1 }), ["::1:1"]);
  refuses(() => listeners(at(":70000")), /^Caddyfile:1: write the site's address as/);
});

Deno.test("an address that implies automatic HTTPS is refused with both fixes", () => {
  for (
    const address of ["localhost", "a.example:8443", ":443", "https://", "127.0.0.1", ":80, a"]
  ) {
    refuses(
      () => listeners(at(address)),
      /^Caddyfile:1: .* automatic HTTPS.*":80".*"tls CERT_FILE/,
    );
  }
  const { site } = load(undefined, {
    MERCURE_PUBLISHER_JWT_KEY: KEY,
    MERCURE_SUBSCRIBER_JWT_KEY: KEY,
  });
  refuses(() => resolveListeners(site), /^SERVER_NAME: the address "localhost" implies/);
});

Deno.test("the admin listener is on loopback unless it is moved or off", () => {
  const admin = (line, env) => resolveAdmin(load(`{\n${line}\n}\n${mercure()}`, env).site);
  deepStrictEqual(admin(""), { hostname: "127.0.0.1", port: 2019 });
  deepStrictEqual(admin("admin :2020", { CADDY_ADMIN: ":1" }), { hostname: undefined, port: 2020 });
  deepStrictEqual(admin("", { CADDY_ADMIN: "localhost:1" }), { hostname: "127.0.0.1", port: 1 });
  strictEqual(admin("admin off"), undefined);
  refuses(() => admin("admin unix//run/admin.sock"), /^Caddyfile:2: write the admin address as/);
  refuses(() => admin("servers {\ntrusted_proxies cloudflare\n}"), /^Caddyfile:3: .*static RANGE/);
});
