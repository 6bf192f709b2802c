// Publishes a recording again. The file is read at Redis's pace, so it may be of any size.
//
//   deno run -NER examples/07_replay_from_disk/replay.ts traffic.resp
import {
  type OutgoingMessage,
  Publisher,
  RespDecoderStream,
  type RespValue,
} from "@respire/respire";

const url = Deno.env.get("REDIS_URL") ?? "redis://127.0.0.1:6379";
const [path = "traffic.resp"] = Deno.args;

let count = 0;
const toMessages = new TransformStream<RespValue, OutgoingMessage>({
  transform(value, controller) {
    const [, channel, payload] = Array.isArray(value) ? value : [];
    if (!(channel instanceof Uint8Array && payload instanceof Uint8Array)) {
      throw new TypeError(`Value ${count + 1} of ${path} is not a recorded message`);
    }
    count++;
    controller.enqueue({ channel, payload });
  },
});

const file = await Deno.open(path);
await using publisher = new Publisher(url, { onError: (error) => console.error(error.message) });

// This resolves once Redis has confirmed the last message.
await file.readable
  .pipeThrough(new RespDecoderStream())
  .pipeThrough(toMessages)
  .pipeTo(publisher.writable);
console.log(`Replayed ${count} messages`);
