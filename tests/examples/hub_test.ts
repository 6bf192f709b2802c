import { deepStrictEqual, ok, strictEqual } from "node:assert/strict";
import { RedisTransport } from "@respire/respire/transport";
import { launch } from "../browser/_chromium.ts";
import { get, subscribe } from "../cli/_client.ts";
import { startRedis } from "../support/redis_server.ts";
import { until } from "../support/until.ts";
import { example } from "./_example.ts";

const LISTENING = /Listening on (http:\/\/[\d.:]+)\//;
const ANY_PORT = { env: { PORT: "0" } };

const shows = (page, selector, text) =>
  until(async () => await page.textContent(selector) === text, `${selector} to show ${text}`);

Deno.test("The Hono example gives the worker's updates to their user's session alone", async () => {
  await using redis = await startRedis();
  await using app = example("09_hono/app.ts", redis, ANY_PORT);
  await using worker = example("09_hono/worker.ts", redis);
  const [, origin] = await app.prints(LISTENING);
  await worker.prints(/^Waiting for jobs$/);
  const reportsOf = (user) => `match=/users/${user}/reports`;
  const hub = `${origin}/.well-known/mercure`;
  const post = async (url, headers, body) => {
    const response = await fetch(url, { method: "POST", headers: { origin, ...headers }, body });
    await response.text();
    return response;
  };

  strictEqual((await get(`${hub}?${reportsOf("ada")}`))[0], 403);
  strictEqual((await post(`${origin}/reports`)).status, 401);
  const cookie = (await post(`${origin}/login/bob`)).headers.get("set-cookie").split(";")[0];
  const forged = new URLSearchParams({ topic: "/users/ada/reports", data: "{}" });
  ok(!(await post(hub, { cookie }, forged)).ok);

  await using browser = await launch();
  const ada = await browser.open(origin);
  await ada.getByRole("button", { name: "Log in" }).click();
  await ada.getByRole("button", { name: "Make a report" }).click();
  await shows(ada, "[role=status]", "100% done");
  deepStrictEqual(ada.problems, []);

  // Bob asks for all of Ada's history, and the first update that he gets is his own.
  const url = `${hub}?${reportsOf("ada")}&${reportsOf("bob")}&last_event_id=earliest`;
  const response = await fetch(url, { headers: { cookie } });
  strictEqual((await post(`${origin}/reports`, { cookie })).status, 202);
  let text = "";
  for await (const part of response.body.pipeThrough(new TextDecoderStream())) {
    if (/^data: .*\n/m.test(text += part)) break;
  }
  strictEqual(/^data: (.*)/m.exec(text)[1], '{"user":"bob","percent":25}');

  // The worker outlives Redis: a job that is given afterwards gets done.
  await redis.restart();
  const cy = (await post(`${origin}/login/cy`)).headers.get("set-cookie").split(";")[0];
  await until(async () => (await post(`${origin}/reports`, { cookie: cy })).ok);
  await until(async () => {
    const all = `${hub}?${reportsOf("cy")}&last_event_id=earliest&recover=1`;
    const { body } = await fetch(all, { headers: { cookie: cy } });
    for await (const part of body.pipeThrough(new TextDecoderStream())) {
      if (part.includes('"percent":100')) return true;
    }
  }, "the report to be done");
});

Deno.test("The chat example shares messages and presence between two nodes", async (t) => {
  await using redis = await startRedis();
  await using a = example("10_chat/server.ts", redis, ANY_PORT);
  await using b = example("10_chat/server.ts", redis, ANY_PORT);
  const [[, originA], [, originB]] = [await a.prints(LISTENING), await b.prints(LISTENING)];
  await using browser = await launch();
  const ada = await browser.open(`${originA}/?name=Ada`);
  await shows(ada, "#people", "Ada");
  const bob = await browser.open(`${originB}/?name=Bob`);

  async function say(page, text) {
    await page.getByLabel("Message").fill(text);
    await page.getByRole("button", { name: "Send" }).click();
  }
  const everyoneSees = (selector, text) =>
    Promise.all([ada, bob].map((page) => shows(page, selector, text)));

  await t.step("each sees the other, and what the other says, as text", async () => {
    await everyoneSees("#people", "Ada, Bob");
    await say(ada, "<b>Hello</b>");
    await everyoneSees("li:last-child", "Ada: <b>Hello</b>");
    await say(bob, "Héllo");
    await everyoneSees("li:last-child", "Bob: Héllo");
  });

  await t.step("a visitor comes and goes", async () => {
    {
      await using _visitor = await subscribe(`${originB}/.well-known/mercure?match=chat&name=Cy`);
      await everyoneSees("#people", "Ada, Bob, Cy");
    }
    await everyoneSees("#people", "Ada, Bob");
  });

  await t.step("when Redis loses everything, both are told, and the chat goes on", async () => {
    // The nodes hear of the loss only after this message is stored, so it follows the gap.
    for (const node of [a, b]) node.signal("SIGSTOP");
    try {
      await redis.restart();
      await using transport = new RedisTransport(redis.url, { stream: "chat" });
      await transport.dispatch({ topics: ["chat"], data: "Kept" });
    } finally {
      for (const node of [a, b]) node.signal("SIGCONT");
    }
    await everyoneSees("li:last-child", "Kept");
    await everyoneSees("li:nth-last-child(2)", "Some messages may have been missed.");
    await everyoneSees("#people", "Ada, Bob");
    await say(bob, "Back");
    await everyoneSees("li:last-child", "Bob: Back");
  });

  await t.step("a node that stops takes its people with it", async () => {
    b.signal("SIGTERM");
    strictEqual(await b.exited, 0);
    await shows(ada, "#people", "Ada");
  });
  deepStrictEqual([...ada.problems, ...bob.problems], []);
});
