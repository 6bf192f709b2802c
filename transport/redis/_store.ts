import { EventEmitter, once } from "node:events";
import {
  abortable,
  backoffDelay,
  createDeployment,
  type Deployment,
  type Link,
  sleep,
  slotOf,
} from "../../connection/_internal.ts";
import { ConnectionError } from "../../connection/mod.ts";
import { RespError, type RespValue } from "../../resp/mod.ts";
import { closedError } from "../_errors.ts";
import { newEpoch } from "../_position.ts";
import { TransportError } from "../transport_error.ts";
import { describe, readInfo, remedyFor } from "./_diagnosis.ts";
import type { Keys } from "./_format.ts";
import { MAX_RECONNECT_DELAY, type Settings } from "./_options.ts";
import type { Script } from "./_scripts.ts";

const MAX_RETRY_DELAY = 250;

/** The run ID is asked for once a socket, which spares each script the cost. */
interface Session {
  readonly link: Link;
  readonly runId: string;
}

type Send = (session: Session) => Promise<RespValue>;

export interface ScriptCall {
  /** The keys and arguments after those that every script gets. */
  readonly keys?: readonly string[];
  readonly args?: readonly string[];
  /** Ends the wait, in place of the usual time limit. */
  readonly signal?: AbortSignal;
  /** Called when the script is sent again although it may have run. */
  readonly onDoubt?: () => void;
}

export interface StoreEvents {
  onConnect(): void;
  /** `failure` has changed. */
  onChange(): void;
  onWarning(message: string): void;
}

const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

function toText(reply: RespValue): unknown {
  if (reply instanceof Uint8Array) return decoder.decode(reply);
  return Array.isArray(reply) ? reply.map(toText) : reply;
}

/**
 * The transport's connection to the master that holds the stream. It repeats a call through
 * reconnects and failovers until the time is up, so every call must be harmless to repeat. Bulk
 * strings in replies come as text, and every failure is a `TransportError`.
 */
export class Store {
  readonly keys: Keys;
  /** Why Redis is of no use. Only an answer to a write clears it, since a replica answers all else. */
  failure: TransportError | undefined;
  readonly #settings: Settings;
  readonly #events: StoreEvents;
  readonly #closing = new AbortController();
  readonly #changes = new EventEmitter().setMaxListeners(0);
  /** One for each call that waits, so that closing ends them all. */
  readonly #calls = new Set<AbortController>();
  readonly #running: Promise<void>;
  #session: Session | undefined;
  #failedDials = 0;

  constructor(settings: Settings, events: StoreEvents) {
    this.keys = settings.keys;
    this.#settings = settings;
    this.#events = events;
    this.#running = this.#stayConnected();
  }

  command<T>(args: readonly string[]): Promise<T> {
    return this.#call(({ link }) => link.command(args));
  }

  run<T>(script: Script, { keys = [], args = [], signal, onDoubt }: ScriptCall = {}): Promise<T> {
    const { stream, index, meta } = this.keys;
    return this.#call(async ({ link, runId }) => {
      const rest = [`${3 + keys.length}`, stream, index, meta, ...keys, runId, newEpoch(), ...args];
      try {
        const reply = await link.command(["EVALSHA", script.sha, ...rest]).catch((error) => {
          if (!(error instanceof RespError) || error.code !== "NOSCRIPT") throw error;
          return link.command(["EVAL", script.source, ...rest]);
        });
        if (script.writes) this.#recover();
        return reply;
      } catch (error) {
        if (script.writes && remedyFor(error) === "fail") this.#recover();
        if (error instanceof ConnectionError && error.outcomeUnknown) onDoubt?.();
        throw error;
      }
    }, signal);
  }

  /** The error for a call whose time is up. */
  timedOut(milliseconds: number): TransportError {
    const why = this.failure ? `: ${describe(this.failure.cause, this.keys)}` : "";
    return new TransportError("unavailable", `Redis did not answer in ${milliseconds} ms${why}`, {
      cause: this.failure?.cause,
    });
  }

  async close(): Promise<void> {
    this.#closing.abort();
    for (const call of this.#calls) call.abort(closedError());
    await this.#running;
  }

  async #call<T>(
    send: Send,
    ownSignal?: AbortSignal,
  ): Promise<T> {
    if (this.#closing.signal.aborted) throw closedError();
    if (ownSignal) return toText(await this.#repeat(send, ownSignal)) as T;
    const call = new AbortController();
    const limit = this.#settings.readTimeout;
    const timer = setTimeout(() => call.abort(this.timedOut(limit)), limit);
    this.#calls.add(call);
    try {
      return toText(await this.#repeat(send, call.signal)) as T;
    } finally {
      clearTimeout(timer);
      this.#calls.delete(call);
    }
  }

  async #repeat(
    send: Send,
    signal: AbortSignal,
  ): Promise<RespValue> {
    for (let attempt = 0;; attempt++) {
      let session: Session | undefined;
      try {
        if (attempt > 0) await sleep(backoffDelay(attempt, MAX_RETRY_DELAY), signal);
        while (!(session = this.#session)) await once(this.#changes, "connect", { signal });
        signal.throwIfAborted();
        return await abortable(send(session), signal);
      } catch (error) {
        signal.throwIfAborted();
        const remedy = remedyFor(error);
        if (remedy === "fail") {
          const message = `Redis refused: ${describe(error, this.keys)}`;
          throw new TransportError("unavailable", message, { cause: error });
        }
        // Why a link ended is told once, by whoever opened it.
        if (error instanceof RespError) this.#setFailure(error);
        if (remedy === "redial") await session?.link.close();
      }
    }
  }

  #recover(): void {
    this.#failedDials = 0;
    if (this.failure) this.#setFailure(undefined);
  }

  #setFailure(cause: unknown): void {
    this.failure = cause === undefined
      ? undefined
      : new TransportError("unavailable", `Cannot use Redis: ${describe(cause, this.keys)}`, {
        cause,
      });
    this.#events.onChange();
  }

  async #stayConnected(): Promise<void> {
    const { signal } = this.#closing;
    // It remembers the nodes that it has learned of, for when the URL's own is the one that died.
    const deployment = createDeployment(this.#settings.servers);
    while (!signal.aborted) {
      const cause = await this.#serve(deployment).catch((error) => error);
      if (signal.aborted) return;
      if (cause !== undefined) this.#setFailure(cause);
      await sleep(backoffDelay(this.#failedDials++, MAX_RECONNECT_DELAY), signal);
    }
  }

  /** Opens one link, and gives the cause of its end unless that was our own doing. */
  async #serve(deployment: Deployment): Promise<unknown> {
    const { signal } = this.#closing;
    const link = await deployment.open(signal, slotOf(this.keys.stream));
    try {
      const info = await abortable(link.command(["INFO"]), signal).then(toText, (error) => {
        if (remedyFor(error) !== "fail") throw error;
        return "";
      });
      const { runId, warning } = readInfo(info as string);
      if (warning) this.#events.onWarning(warning);
      this.#session = { link, runId };
      this.#changes.emit("connect");
      this.#events.onConnect();
      const cause = await abortable(link.closed, signal);
      return cause.code === "closed" ? undefined : cause;
    } finally {
      this.#session = undefined;
      deployment.cluster?.distrust(link.name);
      await link.close();
    }
  }
}
