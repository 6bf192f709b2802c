import { onAbort } from "./_abort.ts";
import { notify } from "./_callbacks.ts";
import { Inbox } from "./_inbox.ts";
import type { Family } from "./_session.ts";
import { resolveSettings } from "./_settings.ts";
import { Subscriptions } from "./_subscriptions.ts";
import { ConnectionError } from "./connection_error.ts";
import type { ReconnectOptions } from "./connection_options.ts";
import type { Message } from "./message.ts";

/** Options for {@linkcode Subscriber}. Callbacks are not awaited, and may throw. */
export interface SubscriberOptions extends ReconnectOptions {
  /** Called on each connection, once Redis has acknowledged every remembered subscription. */
  onConnect?: (subscriber: Subscriber) => unknown;
}

/** Unread messages of this weight stop the socket. */
const HIGH_WATER_MARK = 256 * 1024;
/** An acknowledgement may lie behind unread messages, so this much is read ahead to find it. */
const READ_AHEAD_LIMIT = 32 * 1024 * 1024;

const encoder = new TextEncoder();

/**
 * Redis Pub/Sub messages as an async iterable that survives reconnects.
 *
 * Messages come in the order that each server sent them, at most once. Those published between
 * `onDisconnect` and the next `onConnect` may be lost. A slow reader stops the socket, and nothing
 * is dropped here. Without an `onError`, a server that refuses the credentials or the certificate
 * closes the subscriber, and the reader throws.
 *
 * @example
 * ```ts
 * import { Subscriber } from "@respire/respire/connection";
 *
 * async function printNews(url: string): Promise<void> {
 *   await using subscriber = new Subscriber(url, { onError: console.error });
 *   await subscriber.subscribe("news");
 *   for await (const message of subscriber) console.log(message.channel, message.text());
 * }
 * ```
 */
export class Subscriber implements AsyncIterable<Message>, AsyncDisposable {
  readonly #inbox = new Inbox(() => this.#regulate());
  readonly #subscriptions: Subscriptions;
  readonly #forgetSignal: () => void;
  #readable: ReadableStream<Message> | undefined;
  #closed: { cause: ConnectionError; done: Promise<void> } | undefined;

  /** Starts connecting. Throws a `TypeError` or a `RangeError` for a bad URL or option. */
  constructor(url: string | URL, options: SubscriberOptions = {}) {
    const { signal, onConnect, onDisconnect, onError } = options;
    this.#subscriptions = new Subscriptions(resolveSettings(url, options), {
      onRead: (messages) => {
        if (messages.length > 0) this.#inbox.push(messages);
        this.#regulate();
      },
      onResent: () => this.#regulate(),
      onConnect: () => notify(onConnect, [this], onError),
      onDisconnect: (error) => notify(onDisconnect, [error], onError),
      onError: (error, refused) => {
        // With nobody to tell, going on would be a silent loop.
        if (refused && !onError) this.#shutDown(error as ConnectionError);
        else notify(onError, [error]);
      },
    });
    this.#forgetSignal = onAbort(signal, () => this.close());
    if (signal?.aborted) this.close();
  }

  /** True from `onConnect` until `onDisconnect` or `close()`. */
  get connected(): boolean {
    return this.#subscriptions.connected;
  }

  /**
   * Subscribes to channels, now and after every reconnect. Resolves when Redis has acknowledged
   * them all, so with no connection it waits for one.
   *
   * If Redis refuses a channel, that one is forgotten, and the call rejects with the `RespError`.
   * After a {@linkcode ConnectionError} the channels are still remembered. Leaving the promise
   * unawaited is safe: refusals also go to `onError`.
   */
  subscribe(...channels: (string | Uint8Array)[]): Promise<void> {
    return this.#change("add", "", channels);
  }

  /** Like {@linkcode Subscriber.subscribe}, for glob patterns. */
  psubscribe(...patterns: (string | Uint8Array)[]): Promise<void> {
    return this.#change("add", "p", patterns);
  }

  /** Like {@linkcode Subscriber.subscribe}, for sharded channels, which need Redis 7. */
  ssubscribe(...channels: (string | Uint8Array)[]): Promise<void> {
    return this.#change("add", "s", channels);
  }

  /**
   * Unsubscribes from channels, or from all when given none. Resolves when Redis has acknowledged
   * that, or at once with no connection. Messages that came before are still delivered.
   */
  unsubscribe(...channels: (string | Uint8Array)[]): Promise<void> {
    return this.#change("remove", "", channels);
  }

  /** Like {@linkcode Subscriber.unsubscribe}, for patterns. */
  punsubscribe(...patterns: (string | Uint8Array)[]): Promise<void> {
    return this.#change("remove", "p", patterns);
  }

  /** Like {@linkcode Subscriber.unsubscribe}, for sharded channels. */
  sunsubscribe(...channels: (string | Uint8Array)[]): Promise<void> {
    return this.#change("remove", "s", channels);
  }

  /**
   * Reads messages until the subscriber is closed. Leaving the loop loses nothing, and lets another
   * reader go on. Throws a `TypeError` while there is another reader.
   */
  [Symbol.asyncIterator](): AsyncIterableIterator<Message> {
    return this.#inbox.messages();
  }

  /** Like iterating, with the messages of each socket read in one array, which is never empty. */
  batches(): AsyncIterableIterator<Message[]> {
    return this.#inbox.batches();
  }

  /**
   * The messages as a stream. From its first read it is the subscriber's reader for good, and
   * cancelling it closes the subscriber.
   */
  get readable(): ReadableStream<Message> {
    let messages: AsyncIterator<Message> | undefined;
    return this.#readable ??= new ReadableStream<Message>({
      pull: async (controller) => {
        const { done, value } = await (messages ??= this.#inbox.messages()).next();
        if (done) controller.close();
        else controller.enqueue(value);
      },
      cancel: () => this.close(),
    }, { highWaterMark: 0 });
  }

  /**
   * Ends the reader, drops unread messages, and rejects the calls that wait. Resolves when no
   * socket and no timer is left. It is safe to repeat.
   */
  close(): Promise<void> {
    return this.#shutDown();
  }

  /** The same as `close()`, for `await using`. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #shutDown(failure?: ConnectionError): Promise<void> {
    this.#inbox.end(failure);
    if (!this.#closed) {
      const cause = failure ?? new ConnectionError("closed", "The subscriber is closed");
      this.#forgetSignal();
      this.#closed = { cause, done: this.#subscriptions.close(cause) };
    }
    return this.#closed.done;
  }

  #change(action: "add" | "remove", family: Family, given: unknown[]): Promise<void> {
    // Misuse has no other way to be heard, so this rejection is not marked as handled.
    if (!given.every((name) => typeof name === "string" || name instanceof Uint8Array)) {
      const reason = "each name must be a string or a Uint8Array (spread an array)";
      return Promise.reject(new TypeError(`Cannot change the subscriptions: ${reason}`));
    }
    const subscriptions = this.#subscriptions;
    const names = action === "remove" && given.length === 0
      ? subscriptions.names(family)
      : given.map((name) => typeof name === "string" ? encoder.encode(name) : new Uint8Array(name));
    const done = this.#closed
      ? action === "add" ? Promise.reject(this.#closed.cause) : Promise.resolve()
      : Promise.all(names.map((name) => subscriptions[action](family, name))).then(() => {});
    done.catch(() => {});
    this.#regulate();
    return done;
  }

  /** Stops the sockets while the reader is behind, unless an acknowledgement is on its way. */
  #regulate(): void {
    const { bytes } = this.#inbox;
    let stuck = false;
    for (const { link, unacknowledged } of this.#subscriptions.sessions) {
      const paused = bytes >= (unacknowledged > 0 ? READ_AHEAD_LIMIT : HIGH_WATER_MARK);
      link.setPaused(paused);
      stuck ||= paused && unacknowledged > 0;
    }
    if (!stuck) return;
    const reason = "it lies behind more than 32 MiB of unread messages";
    this.#subscriptions.rejectCalls(
      new ConnectionError("queue_full", `Cannot wait for Redis's acknowledgement: ${reason}`, {
        outcomeUnknown: true,
      }),
    );
  }
}
