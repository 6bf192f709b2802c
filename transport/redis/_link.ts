import { EventEmitter, once } from "node:events";
import { setTimeout as delay } from "node:timers/promises";
import { backoffDelay } from "../../connection/_internal.ts";
import { Connection } from "../../connection/mod.ts";
import { RespError, type RespValue } from "../../resp/mod.ts";
import { closedError } from "../_errors.ts";
import { newEpoch } from "../_position.ts";
import { TransportError } from "../transport_error.ts";
import { describe, readInfo, remedyFor } from "./_diagnosis.ts";
import type { Keys } from "./_format.ts";
import { MAX_RECONNECT_DELAY, type Settings } from "./_options.ts";
import type { Script } from "./_scripts.ts";

const MAX_RETRY_DELAY = 250;

/** One socket is one server process, so the run ID is asked for once. */
interface Session {
  readonly connection: Connection;
  readonly runId: string;
}

export interface ScriptCall {
  /** The keys and arguments after those that every script gets. */
  readonly keys?: readonly string[];
  readonly args?: readonly string[];
  /** Ends the wait, in place of the usual time limit. */
  readonly signal?: AbortSignal;
}

export interface LinkEvents {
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
export class Link {
  readonly keys: Keys;
  /** Why Redis is away. Cleared by a call that succeeds, not by a socket that merely opens. */
  failure: TransportError | undefined;
  readonly #settings: Settings;
  readonly #events: LinkEvents;
  readonly #closing = new AbortController();
  readonly #changes = new EventEmitter().setMaxListeners(0);
  /** One for each call that waits, so that closing ends them all. */
  readonly #calls = new Set<AbortController>();
  readonly #running: Promise<void>;
  #session: Session | undefined;
  #failedDials = 0;

  constructor(settings: Settings, events: LinkEvents) {
    this.keys = settings.keys;
    this.#settings = settings;
    this.#events = events;
    this.#running = this.#stayConnected();
  }

  command<T>(args: readonly string[]): Promise<T> {
    return this.#call(({ connection }, signal) => connection.command(args, { signal }));
  }

  run<T>(script: Script, { keys = [], args = [], signal }: ScriptCall = {}): Promise<T> {
    const { stream, index, meta } = this.keys;
    return this.#call(async ({ connection, runId }, signal) => {
      const rest = [`${3 + keys.length}`, stream, index, meta, ...keys, runId, newEpoch(), ...args];
      try {
        return await connection.command(["EVALSHA", script.sha, ...rest], { signal });
      } catch (error) {
        if (!(error instanceof RespError) || error.code !== "NOSCRIPT") throw error;
        return await connection.command(["EVAL", script.source, ...rest], { signal });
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
    await this.#session?.connection.close();
    await this.#running;
  }

  async #call<T>(
    send: (session: Session, signal: AbortSignal) => Promise<RespValue>,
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
    send: (session: Session, signal: AbortSignal) => Promise<RespValue>,
    signal: AbortSignal,
  ): Promise<RespValue> {
    for (let attempt = 0;; attempt++) {
      let session: Session | undefined;
      try {
        if (attempt > 0) await delay(backoffDelay(attempt, MAX_RETRY_DELAY), undefined, { signal });
        while (!(session = this.#session)) await once(this.#changes, "connect", { signal });
        const reply = await send(session, signal);
        this.#failedDials = 0;
        if (this.failure) this.#setFailure(undefined);
        return reply;
      } catch (error) {
        signal.throwIfAborted();
        const remedy = remedyFor(error);
        if (remedy === "fail") {
          const message = `Redis refused: ${describe(error, this.keys)}`;
          throw new TransportError("unavailable", message, { cause: error });
        }
        this.#setFailure(error);
        if (remedy === "redial") await session?.connection.close();
      }
    }
  }

  #setFailure(cause: unknown): void {
    this.failure = cause === undefined
      ? undefined
      : new TransportError("unavailable", `Redis is away: ${describe(cause, this.keys)}`, {
        cause,
      });
    this.#events.onChange();
  }

  async #stayConnected(): Promise<void> {
    const { signal } = this.#closing;
    while (!signal.aborted) {
      const cause = await this.#serve().catch((error) => error);
      this.#session = undefined;
      if (signal.aborted) return;
      if (cause !== undefined) this.#setFailure(cause);
      const wait = backoffDelay(this.#failedDials++, MAX_RECONNECT_DELAY);
      await delay(wait, undefined, { signal }).catch(() => {});
    }
  }

  /** Opens one connection, and gives the cause of its end. */
  async #serve(): Promise<unknown> {
    const { signal } = this.#closing;
    const { url, connection: options } = this.#settings;
    await using connection = await Connection.connect(url, {
      ...options,
      key: this.keys.stream,
      signal,
    });
    const info = await connection.command(["INFO"], { signal }).then(toText, (error) => {
      if (remedyFor(error) !== "fail") throw error;
      return "";
    });
    const { runId, warning } = readInfo(info as string);
    if (warning) this.#events.onWarning(warning);
    this.#session = { connection, runId };
    this.#changes.emit("connect");
    this.#events.onConnect();
    return await connection.closed;
  }
}
