import { assertEquals, assertInstanceOf, assertRejects, assertStringIncludes } from "@std/assert";
import { afterEach, beforeEach, describe, it } from "@std/testing/bdd";
import { assertSpyCall, assertSpyCalls, spy } from "@std/testing/mock";
import { FakeTime } from "@std/testing/time";
import { ConnectionError, MemoryTransport, Publisher, Subscriber } from "@respire/respire";
import { createHub } from "@respire/respire/hub";
import { startRedis } from "./_redis.ts";

describe("Against Redis", () => {
  let redis: Awaited<ReturnType<typeof startRedis>>;
  beforeEach(async () => void (redis = await startRedis()));
  afterEach(async () => await redis[Symbol.asyncDispose]());

  it("a Subscriber calls its spies once each for a restart", async () => {
    const back = Promise.withResolvers<void>();
    const onDisconnect = spy((_error: Error) => {});
    const onConnect = spy((_subscriber: Subscriber) => {
      if (onDisconnect.calls.length > 0) back.resolve();
    });
    const options = { onConnect, onDisconnect, maxReconnectDelay: 50 };
    await using subscriber = new Subscriber(redis.url, options);
    await subscriber.subscribe("news");
    await redis.stop();
    await redis.start();
    await back.promise;

    assertSpyCalls(onConnect, 2);
    assertSpyCall(onConnect, 1, { args: [subscriber] });
    assertSpyCalls(onDisconnect, 1);
    assertInstanceOf(onDisconnect.calls[0].args[0], ConnectionError);
  });

  it("a Publisher tells a spy what it dropped", async () => {
    await redis.stop();
    const onDrop = spy();
    const publisher = new Publisher(redis.url, { onDrop, closeTimeout: 0 });
    publisher.send("news", "unheard");
    await publisher.close();
    assertSpyCalls(onDrop, 1);
    assertEquals(onDrop.calls[0].args[1].payload, "unheard");
  });

  it("FakeTime runs out a Publisher's closeTimeout of an hour", async () => {
    await redis.stop();
    using time = new FakeTime();
    const publisher = new Publisher(redis.url, { queueTimeout: 0, closeTimeout: 3_600_000 });
    const failed = assertRejects(() => publisher.publish("news", "late"), ConnectionError);
    const closed = publisher.close();
    await time.tickAsync(3_599_999);
    assertEquals(publisher.pending, 1);
    await time.tickAsync(1);
    assertEquals((await failed).code, "closed");
    await closed;
  });

  it("messages flow while FakeTime stands still", async () => {
    using _time = new FakeTime();
    await using subscriber = new Subscriber(redis.url);
    await using publisher = new Publisher(redis.url);
    await subscriber.subscribe("news");
    assertEquals(await publisher.publish("news", "timeless"), 1);
    assertEquals((await subscriber[Symbol.asyncIterator]().next()).value.text(), "timeless");
  });
});

describe("Without Redis", () => {
  it("Publisher.wrap sends its commands to a spy", () => {
    const command = spy((_args: (string | Uint8Array)[]) => 1);
    Publisher.wrap({ command }).sendJson("orders", { id: 7 });
    assertSpyCall(command, 0, { args: [["PUBLISH", "orders", '{"id":7}']] });
  });

  it("a hub asks its authorize spy, and reports the refusal", async () => {
    const authorize = spy((_request: { action: string }) => false as const);
    const onEvent = spy((_event: { kind: string }) => {});
    await using transport = new MemoryTransport();
    await using hub = createHub({ transport, authorize, onEvent });
    const response = await hub.fetch(new Request(`http://localhost${hub.path}?match=news`));
    assertEquals(response.status, 403);
    assertEquals(authorize.calls.map(({ args }) => args[0].action), ["subscribe"]);
    assertEquals(onEvent.calls.map(({ args }) => args[0].kind), ["refused"]);
  });

  it("FakeTime runs out a session, and the hub ends its stream", async () => {
    using time = new FakeTime();
    await using transport = new MemoryTransport();
    const expiresAt = new Date(Date.now() + 300_000);
    await using hub = createHub({ transport, authorize: () => ({ expiresAt }) });
    const url = `http://localhost${hub.path}?match=news&recover=1`;
    const response = await hub.fetch(new Request(url));
    const text = response.text();
    await time.tickAsync(200_000);
    await hub.publish({ topics: ["news"], data: "in time" });
    assertEquals(hub.health().subscribers, 1);
    await time.tickAsync(100_000);
    assertStringIncludes(await text, "data: in time\n");
    assertEquals(hub.health().subscribers, 0);
  });
});
