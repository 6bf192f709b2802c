// The ways of installing that docs/install.md gives, each followed by the same day's work.
import { deepStrictEqual, doesNotMatch, match, strictEqual } from "node:assert/strict";
import manifest from "../../deno.json" with { type: "json" };
import { publish, subscribe } from "../cli/_client.ts";
import { cli } from "../support/redis_cli.ts";
import { startRedis } from "../support/redis_server.ts";
import { until } from "../support/until.ts";
import { cloneProject } from "./_clone.ts";
import { run, start } from "./_process.ts";

/** `respire` is the words that start the installed command. */
async function useCommand(t, respire, cwd) {
  await using redis = await startRedis();
  const env = {
    REDIS_URL: redis.url,
    SERVER_NAME: ":80",
    MERCURE_PUBLISHER_JWT_KEY: crypto.randomUUID(),
    MERCURE_SUBSCRIBER_JWT_KEY: crypto.randomUUID(),
    MERCURE_EXTRA_DIRECTIVES: "anonymous",
  };
  const output = async (...args) => (await run([...respire, ...args], { cwd, env })).stdout;
  const launch = (...args) => start([...respire, ...args], { cwd, env });

  await t.step("the command decodes a file", async () => {
    strictEqual(await output("--version"), `respire ${manifest.version}\n`);
    await Deno.writeTextFile(`${cwd}/capture.resp`, "*2\r\n$3\r\nGET\r\n$2\r\né\r\n:7\r\n");
    strictEqual(await output("decode", "--format=json", "capture.resp"), '["GET","é"]\n7\n');
  });

  await t.step("the command does pub/sub", async () => {
    await using sub = launch("sub", "--count=1", "news");
    const listens = async () => (await cli(redis, "PUBSUB", "NUMSUB", "news"))[1] === 1;
    await Promise.race([sub.exited, until(listens)]);
    strictEqual(await output("pub", "news", "Hello"), "1\n");
    await sub.prints(/^Hello$/);
    strictEqual(await sub.exited, 0);
  });

  await t.step("the command runs two hubs", async () => {
    await using a = launch("hub", "--listen=127.0.0.1:0", "--admin-listen=off");
    await using b = launch("hub", "--listen=127.0.0.1:0", "--admin-listen=off");
    const urls = [];
    for (const hub of [a, b]) {
      urls.push(JSON.parse((await hub.prints(/.*"event":"listening".*/))[0]).urls[0]);
      await hub.prints(/redis_ready/);
    }
    await using stream = await subscribe(`${urls[1]}?match=news&recover=1`);
    const token = await output("token", "--publish=news", `--audience=${urls[0]}`);
    strictEqual(await publish(urls[0], token.trim(), "across"), 200);
    await stream.receives("across");
    for (const hub of [a, b]) hub.signal("SIGTERM");
    deepStrictEqual([await a.exited, await b.exited], [0, 0]);
  });
}

/** `cwd` is a project in which the package's name resolves. */
async function useLibrary(t, clone, cwd) {
  await t.step("an example type-checks and runs in the user's project", async () => {
    await using redis = await startRedis();
    await Deno.copyFile(`${clone}/examples/05_confirmed_publish.ts`, `${cwd}/main.ts`);
    const env = { REDIS_URL: redis.url };
    const { stdout } = await run(["deno", "run", "--check", "-NE", "main.ts"], { cwd, env });
    match(stdout, /^Confirmed 1000 more$/m);
  });
}

Deno.test("Installed from a clone of a git URL", async (t) => {
  await using project = await cloneProject();
  const { dir, clone } = project;
  const install = "deno install -g -A -n respire --config deno.json cli/main.ts".split(" ");
  await run(install, { cwd: clone, env: { DENO_INSTALL_ROOT: `${dir}/tools` } });

  const cwd = `${dir}/app`;
  await Deno.mkdir(cwd);
  await useCommand(t, [`${dir}/tools/bin/respire`], cwd);
  await Deno.writeTextFile(`${cwd}/deno.json`, '{ "links": ["../respire"] }');
  await useLibrary(t, clone, cwd);
});

Deno.test("Installed from deno pack's tarball", async (t) => {
  await using project = await cloneProject();
  const { dir, clone } = project;
  const tarball = `${dir}/respire.tgz`;
  await run(["deno", "pack", "--output", tarball], { cwd: clone });
  const files = (await run(["tar", "-tzf", tarball])).stdout;
  match(files, /^package\/LICENSE$/m);
  doesNotMatch(files, /^package\/(tests|bench|examples|docs)\/|(?<!\.d)\.ts$/m);

  const cwd = `${dir}/app`;
  await Deno.mkdir(cwd);
  await Deno.writeTextFile(`${cwd}/package.json`, '{ "type": "module" }');
  await run(["npm", "install", "--prefer-offline", "--no-audit", "--no-fund", tarball], { cwd });
  await useLibrary(t, clone, cwd);
  await Deno.remove(clone, { recursive: true });
  await useCommand(t, ["deno", "run", "-A", "npm:@respire/respire/cli"], cwd);

  await t.step("/resp runs in Deno with no permission, and in Node", async () => {
    await Deno.writeTextFile(
      `${cwd}/codec.js`,
      `import { encode, RespDecoderStream } from "@respire/respire/resp";
      const bytes = new Blob([encode(["OK", 7])]).stream();
      for await (const value of bytes.pipeThrough(new RespDecoderStream())) {
        console.log(JSON.stringify(value));
      }`,
    );
    for (const runtime of [["deno", "run"], ["node"]]) {
      strictEqual((await run([...runtime, "codec.js"], { cwd })).stdout, '["OK",7]\n');
    }
  });
});
