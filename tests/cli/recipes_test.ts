// Runs the shell recipes as the help, the messages and the manual give them.
import { deepStrictEqual, match, notStrictEqual, ok, strictEqual } from "node:assert/strict";
import { Buffer } from "node:buffer";
import { existsSync } from "node:fs";
import { encodeCommand } from "../../resp/mod.ts";
import { ROOT } from "../support/hub_process.ts";
import { cli } from "../support/redis_cli.ts";
import { startRedis } from "../support/redis_server.ts";
import { until } from "../support/until.ts";
import { folder, respire, shell } from "./_program.ts";

const MANUAL = await Deno.readTextFile(`${ROOT}docs/decode.md`);
const recipe = (word) => MANUAL.match(/(?<=```sh\n)[^`]+/g).find((block) => block.includes(word));
const commands = (...lines) => Buffer.concat(lines.map((line) => encodeCommand(line.split(" "))));

/** What Redis 6.2 writes on a rewrite, holding a=1. */
const PREAMBLE = Buffer.from(
  "REDIS0009\xfa\x09redis-ver\x056.2.6\xfa\x0aredis-bits\xc0\x40\xfa\x05ctime\xc2\xee\x1b\x2f\x6b" +
    "\xfa\x08used-mem\xc2\xe0\x4e\x0d\x00\xfa\x0caof-preamble\xc0\x01\xfe\x00\xfb\x01\x00\x00\x01a" +
    "\xc0\x01\xff\x41\x6f\x18\x89\xdf\x5a\x28\x15",
  "latin1",
);

Deno.test("the recipes drop each FLUSHALL and nothing else, and stop at a cut file", async () => {
  const help = (await respire(["encode", "--help"])).stdout;
  const kept = Buffer.concat([Buffer.from("#TS:1\r\n"), commands("SET k FLUSHALL")]);
  const whole = Buffer.concat([kept, commands("flushall", "FLUSHALL ASYNC"), kept]);
  for (const script of [help.slice(help.indexOf("set -o")), recipe("grep -vi")]) {
    using files = folder();
    await Deno.writeFile(`${files.path}/damaged.aof`, whole.subarray(0, -3));
    notStrictEqual((await shell(script, { cwd: files.path })).code, 0);
    ok(!existsSync(`${files.path}/repaired.aof`));

    await Deno.writeFile(`${files.path}/damaged.aof`, whole);
    strictEqual((await shell(script, { cwd: files.path })).code, 0);
    strictEqual(await Deno.readTextFile(`${files.path}/repaired.aof`), `${kept}${kept}`);
  }
});

Deno.test("the recipe for a replay sends nothing of a cut file", async () => {
  await using redis = await startRedis();
  using files = folder();
  const script = recipe("replay.resp").replace("redis-cli", `redis-cli -p ${redis.port}`);
  const whole = commands("SET a 1", "SET b 2");
  for (const [bytes, expected] of [[whole.subarray(0, -3), [1, 0]], [whole, [0, 2]]]) {
    await Deno.writeFile(`${files.path}/appendonly.aof`, bytes);
    const { code } = await shell(script, { cwd: files.path });
    deepStrictEqual([code, await cli(redis, "DBSIZE")], expected);
  }
});

Deno.test("the advice for an RDB preamble gives the commands, and a file that Redis loads", async () => {
  using files = folder();
  const cwd = files.path;
  const tail = commands("SELECT 0", "SET b 2", "FLUSHALL", "SET c 3");
  await Deno.writeFile(`${cwd}/appendonly.aof`, Buffer.concat([PREAMBLE, tail]));
  const { code, stdout, stderr } = await respire(["decode", cwd]);
  deepStrictEqual([code, stdout], [1, ""]);
  const [, check, decode] = /of "(redis-check-rdb FILE)", and run "(.+)"/.exec(stderr);
  const run = (script) => shell(script.replace("FILE", "appendonly.aof"), { cwd });
  const [, offset] = /\[offset (\d+)\].*RDB looks OK/.exec((await run(check)).stdout);
  match((await run(`N=${offset}; ${decode}`)).stdout, /^1\) "SELECT"[^]+"FLUSHALL"[^]+"3"\n$/);

  const repair = [recipe("redis-check-rdb"), recipe("grep -vi"), recipe("cat snapshot.rdb")];
  strictEqual((await run(repair.join(""))).code, 0);
  await using redis = await startRedis({
    config({ dir }) {
      Deno.copyFileSync(`${cwd}/joined.aof`, `${dir}/appendonly.aof`);
      return ["appendonly yes"];
    },
  });
  const values = await until(() => cli(redis, "MGET", "a", "b", "c").catch(() => {}));
  deepStrictEqual(values, ["1", "2", "3"]);
});

Deno.test("the advice for an RDB snapshot gives its data", async () => {
  await using redis = await startRedis();
  await cli(redis, "SET", "a", "1");
  await cli(redis, "SAVE");
  const { stderr } = await respire(["decode", `${redis.dir}/dump.rdb`]);
  for (const [, command] of stderr.matchAll(/"(.+?)"/g)) await cli(redis, ...command.split(" "));
  await until(async () => /aof_rewrite_in_progress:0/.test(await cli(redis, "INFO")));
  match((await respire(["decode", "-f", "json", redis.dir])).stdout, /^\["SET","a","1"\]$/m);
});
