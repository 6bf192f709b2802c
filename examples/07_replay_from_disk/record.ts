// Records every channel to a file until Ctrl-C. The file holds PUBLISH commands in RESP, so
// `respire decode` and `redis-cli --pipe` read it too.
//
//   deno run -NEW examples/07_replay_from_disk/record.ts traffic.resp
import { encodeCommand, type Message, Subscriber } from "@respire/respire";

const url = Deno.env.get("REDIS_URL") ?? "redis://127.0.0.1:6379";
const [path = "traffic.resp"] = Deno.args;

const file = await Deno.open(path, { append: true, create: true });
await using subscriber = new Subscriber(url, { onError: (error) => console.error(error.message) });
await subscriber.psubscribe("*");
Deno.addSignalListener("SIGINT", () => subscriber.close());
console.log(`Recording to ${path}`);

const toCommands = new TransformStream<Message, Uint8Array>({
  transform({ channel, channelBytes, payload }, controller) {
    console.log(`${channel}: ${payload.length} bytes`);
    controller.enqueue(encodeCommand(["PUBLISH", channelBytes, payload]));
  },
});
await subscriber.readable.pipeThrough(toCommands).pipeTo(file.writable);
