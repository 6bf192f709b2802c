import { decodeBatches, RespWriter } from "../resp/_internal.ts";
import {
  type RespArgument,
  RespAttributed,
  RespError,
  RespProtocolError,
  RespPush,
  type RespValue,
} from "../resp/mod.ts";
import { type Address, formatAddress } from "./_address.ts";
import { toError } from "./_callbacks.ts";
import { type MessageReader, MessageRun } from "./_message_reader.ts";
import type { Message } from "./message.ts";
import { Queue } from "./_queue.ts";
import type { Socket } from "./_socket.ts";
import { type Limits, Watchdog } from "./_watchdog.ts";
import { ConnectionError, type ConnectionErrorCode } from "./connection_error.ts";

/** Whoever waits for a command's reply. Exactly one of the two is called, once, and never throws. */
export interface Request {
  resolve(reply: RespValue): void;
  reject(error: RespError | ConnectionError): void;
}

/** How many commands are worth a write of their own. */
const HEAD_START = 16;

/**
 * One socket: commands go out in one write a tick, and replies are paired with them in order.
 * It knows nothing of URLs or of reconnecting.
 */
export class Link {
  /** The server's address, for messages. */
  readonly name: string;
  readonly address: Address;
  /** Resolves to the cause, once the socket, the timer and whatever the link owns are gone. */
  readonly closed: Promise<ConnectionError>;
  protocol: 2 | 3 = 2;
  /** Sees each value first, and returns true if it is no reply. Pushes that it leaves are dropped. */
  intercept: ((value: RespValue) => boolean) | undefined;
  /** On a subscribed link, takes most messages before they become values. */
  messages: { reader: MessageReader; take(messages: Message[]): void } | undefined;
  /** Called after the values of each read. */
  onBatch: (() => void) | undefined;

  readonly #socket: Socket;
  readonly #watchdog: Watchdog;
  readonly #writer = new RespWriter();
  readonly #requests = new Queue<Request>();
  readonly #ended = new AbortController();
  readonly #released = Promise.withResolvers<void>();
  readonly #owned: Promise<unknown>[] = [];
  #cause: ConnectionError | undefined;
  /** Running totals of requests: all, those given to the socket, and those that it took whole. */
  #queued = 0;
  #handed = 0;
  #written = 0;
  #flushDue = false;
  /** The writing under way, which goes on until nothing waits. */
  #flushing: Promise<void> | undefined;
  #pause: PromiseWithResolvers<void> | undefined;
  /** 1 while a keepalive ping is unanswered. */
  #pings = 0;

  constructor(socket: Socket, address: Address, limits: Limits) {
    this.#socket = socket;
    this.address = address;
    this.name = formatAddress(address);
    this.#watchdog = new Watchdog({
      awaitsReply: () => this.#written - this.#answered > this.#pings,
      isWriting: () => this.#flushing !== undefined,
      isPaused: () => this.#pause !== undefined,
      ping: () => this.#ping(),
      timeOut: (reason) => this.fail("timeout", reason),
    });
    this.#watchdog.watch(limits);
    this.closed = this.#read().then(async () => {
      await Promise.all([this.#released.promise, this.#flushing, ...this.#owned]);
      return this.#cause!;
    });
  }

  /** Why the link ended, or undefined while it is open. */
  get cause(): ConnectionError | undefined {
    return this.#cause;
  }

  /** Aborts when the link ends. */
  get signal(): AbortSignal {
    return this.#ended.signal;
  }

  /** How many requests have no reply yet. */
  get pending(): number {
    return this.#requests.length;
  }

  /** The request that the next reply is for. */
  get next(): Request | undefined {
    return this.#requests.peek();
  }

  /** How many bytes wait for the socket. */
  get unsent(): number {
    return this.#writer.length;
  }

  get #answered(): number {
    return this.#queued - this.#requests.length;
  }

  /**
   * Queues a command on an open link. With no `request`, `intercept` must take its reply.
   * Throws a `TypeError`, having queued nothing, if it cannot be encoded.
   */
  send(args: readonly RespArgument[], request?: Request): void {
    this.#writer.command(args);
    if (request) {
      this.#requests.push(request);
      this.#queued++;
    }
    if (this.#flushDue) return;
    // Lets the rest of this tick add its commands to the same write.
    this.#flushDue = true;
    Promise.resolve().then(() => {
      this.#flushDue = false;
      this.#flush();
    });
  }

  /**
   * Writes now, if enough has gathered and no write is under way, so that Redis works while the
   * rest of the tick is encoded. With 50 publishes in flight, that confirms 30 to 60% more.
   */
  headStart(): void {
    if (this.#queued - this.#handed >= HEAD_START) this.#flush();
  }

  /** Gives a command's reply. */
  command(args: readonly RespArgument[]): Promise<RespValue> {
    if (this.#cause) return Promise.reject(this.#cause);
    return new Promise((resolve, reject) => this.send(args, { resolve, reject }));
  }

  /** Gives a command's reply, even if that is an error. */
  attempt(args: readonly RespArgument[]): Promise<RespValue> {
    return this.command(args).catch((error) => {
      if (error instanceof RespError) return error;
      throw error;
    });
  }

  /** Gives the next request its reply. */
  answer(reply: RespValue): void {
    if (this.#answered === this.#handed) {
      const what = reply instanceof RespError ? `"${reply.message}"` : "a reply";
      return this.fail("protocol_error", `the server sent ${what} to no command`);
    }
    const request = this.#requests.shift()!;
    if (reply instanceof RespError) request.reject(reply);
    else request.resolve(reply);
  }

  /** Replaces the time limits. */
  watch(limits: Limits): void {
    if (!this.#cause) this.#watchdog.watch(limits);
  }

  /** Stops or resumes reading. Silence during a pause is not a stall. */
  setPaused(paused: boolean): void {
    if (paused && !this.#cause) {
      this.#pause ??= Promise.withResolvers();
    } else {
      this.#pause?.resolve();
      this.#pause = undefined;
    }
  }

  /** Makes `closed` wait for a task that ends with `signal`. */
  own(task: Promise<unknown>): void {
    this.#owned.push(task);
  }

  /** Ends the link with an error that names it. */
  fail(code: ConnectionErrorCode, reason: string, options?: ErrorOptions): void {
    if (this.#cause) return;
    this.destroy(
      new ConnectionError(code, `Lost the connection to ${this.name}: ${reason}`, options),
    );
  }

  /** Ends the link on purpose. */
  async close(): Promise<void> {
    if (!this.#cause) {
      this.destroy(new ConnectionError("closed", `The connection to ${this.name} was closed`));
    }
    await this.closed;
  }

  /** Ends the link, and rejects each request with whether it may have run. */
  destroy(cause: ConnectionError): void {
    if (this.#cause) return;
    this.#cause = cause;
    this.#watchdog.stop();
    this.setPaused(false);
    this.#released.resolve(this.#socket.close());
    this.#ended.abort(cause);

    const inDoubt = this.#handed - this.#answered;
    const unknown = new ConnectionError(
      cause.code,
      `${cause.message}; the outcome of the command is unknown`,
      { cause, outcomeUnknown: true },
    );
    this.#requests.drain().forEach((request, i) => request.reject(i < inDoubt ? unknown : cause));
  }

  #ping(): void {
    if (this.#pings > 0) return;
    this.#pings = 1;
    // An error, such as an ACL's refusal, is as much a sign of life.
    const answered = () => this.#pings = 0;
    this.send(["PING"], { resolve: answered, reject: answered });
  }

  #flush(): void {
    if (this.#writer.length > 0 && !this.#cause) this.#flushing ??= this.#writeAll();
  }

  async #writeAll(): Promise<void> {
    try {
      while (this.#writer.length > 0 && !this.#cause) {
        this.#handed = this.#queued;
        for (let bytes = this.#writer.take(); bytes.length > 0;) {
          const count = await this.#socket.write(bytes);
          this.#watchdog.wrote = true;
          if (count === bytes.length) break;
          bytes = bytes.subarray(count);
        }
        this.#written = this.#handed;
      }
    } catch (cause) {
      this.fail("connection_lost", toError(cause).message, { cause });
    }
    this.#flushing = undefined;
  }

  async #read(): Promise<void> {
    let failure: unknown;
    const bytes = new ReadableStream<Uint8Array>({
      pull: async (controller) => {
        // Erroring the stream would discard the chunks that are still on their way through it.
        const chunk = await this.#socket.read().catch((error) => void (failure = error));
        this.#watchdog.heard = true;
        if (chunk) controller.enqueue(chunk);
        else controller.close();
      },
    }, { highWaterMark: 0 });

    const decoder = decodeBatches({ copy: false }, (input) => this.messages?.reader.read(input));
    const batches = bytes.pipeThrough(decoder).getReader();
    try {
      for (let batch; (batch = (await batches.read()).value);) {
        for (let i = 0; i < batch.length && !this.#cause; i++) this.#dispatch(batch[i]);
        this.onBatch?.();
        if (this.#pause) await this.#pause.promise;
      }
    } catch (cause) {
      if (!(cause instanceof RespProtocolError && cause.code === "truncated")) {
        this.fail("protocol_error", toError(cause).message, { cause });
      }
    }
    if (failure) this.fail("connection_lost", toError(failure).message, { cause: failure });
    else this.fail("connection_lost", "the server closed it");
  }

  #dispatch(value: RespValue | MessageRun): void {
    if (value instanceof MessageRun) return this.messages!.take(value.messages);
    while (value instanceof RespAttributed) value = value.value;
    if (!this.intercept?.(value) && !(value instanceof RespPush)) this.answer(value);
  }
}
