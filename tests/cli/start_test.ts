import { deepStrictEqual, match, notStrictEqual, ok, strictEqual } from "node:assert/strict";
import { cleanEnv, collectLines, ROOT } from "../support/hub_process.ts";
import { freePort } from "../support/ports.ts";
import { startRedis } from "../support/redis_server.ts";
import { until } from "../support/until.ts";
import { publish } from "./_client.ts";
import { KEY } from "./_config.ts";

/** Runs a program until the end of its scope, with both of its outputs in `lines`. */
function run(program, args, env) {
  const options = { args, cwd: ROOT, ...cleanEnv({ no_proxy: "*", ...env }), stdin: "null" };
  const child = new Deno.Command(program, { ...options, stdout: "piped", stderr: "piped" }).spawn();
  const lines = [];
  const outputs = [child.stdout, child.stderr].map((stream) => collectLines(stream, lines));
  const code = Promise.all([child.status, ...outputs]).then(([{ code }]) => code);
  return {
    lines,
    code,
    async [Symbol.asyncDispose]() {
      await child[Symbol.asyncDispose]();
      await code;
    },
  };
}

async function start(env) {
  const port = freePort();
  const task = run(Deno.execPath(), ["task", "start"], { PORT: String(port), ...env });
  await until(
    () => task.lines.some((line) => /^(Ctrl-C|respire:|error:)/.test(line)),
    "a welcome",
    60_000,
  );
  const [subscribe, publish] = task.lines.filter((line) => line.trim().startsWith("curl "));
  ok(publish, task.lines.join("\n"));
  return { ...task, subscribe, publish, url: `http://127.0.0.1:${port}/.well-known/mercure` };
}

/** Pastes one hub's subscribe line and another's publish line into a shell. */
async function paste({ subscribe }, { publish }) {
  await using subscriber = run("sh", ["-c", `exec ${subscribe} -sS`]);
  await until(() => subscriber.lines.length > 0, "the stream to open");
  await using publisher = run("sh", ["-c", `exec ${publish} -sS`]);
  strictEqual(await publisher.code, 0);
  match(publisher.lines[0], /^urn:uuid:/);
  await until(() => subscriber.lines.includes("data: Hello"), "the update");
  ok(subscriber.lines.includes(`id: ${publisher.lines[0]}`));
}

const tokenOf = ({ publish }) => /Bearer ([\w.-]+)/.exec(publish)[1];

Deno.test("deno task start prints two curl lines that work, under a key of its own", async () => {
  let earlier, port;
  {
    await using hub = await start();
    await paste(hub, hub);
    ok(hub.lines.includes(`Respire is listening on ${hub.url}`));
    [earlier, port] = [tokenOf(hub), new URL(hub.url).port];
  }
  await using hub = await start({ PORT: port });
  const url = `http://127.0.0.1:${port}/.well-known/mercure`;
  notStrictEqual(tokenOf(hub), earlier);
  deepStrictEqual([await publish(url, earlier, "x"), await publish(url, tokenOf(hub), "x")], [
    401,
    200,
  ]);
});

Deno.test("deno task start joins a cluster when REDIS_URL and the keys are set", async () => {
  await using redis = await startRedis();
  const env = {
    REDIS_URL: redis.url,
    MERCURE_PUBLISHER_JWT_KEY: KEY,
    MERCURE_SUBSCRIBER_JWT_KEY: `${KEY}2`,
  };
  await using a = await start(env);
  await using b = await start(env);
  await until(() => [a, b].every(({ lines }) => lines.join().includes("redis_ready")));
  await paste(a, b);
  ok(!a.lines.join().includes(KEY));
  strictEqual(await publish(a.url, tokenOf(a), "only the sample topic is granted"), 403);
});

Deno.test("deno task start says how to get round a bad or a taken port", async () => {
  using taken = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  for (
    const [PORT, pattern] of [["http", /PORT: expected a port/], [
      `${taken.addr.port}`,
      /PORT=3001/,
    ]]
  ) {
    await using task = run(Deno.execPath(), ["task", "start"], { PORT });
    strictEqual(await task.code, 1);
    match(task.lines.join("\n"), pattern);
  }
});
