import { RespError } from "../resp/mod.ts";
import { isTransient, parseRedirect } from "./_cluster.ts";
import { explainRedirect, sentinelHint } from "./_hints.ts";
import type { Link } from "./_link.ts";
import { RetryGroup } from "./_retry_group.ts";
import { Router } from "./_router.ts";
import { type Family, Session } from "./_session.ts";
import type { Settings } from "./_settings.ts";
import { slotOf } from "./_slot.ts";
import { ConnectionError } from "./connection_error.ts";
import type { Message } from "./message.ts";

/** What the subscriber hears of its subscriptions. */
export interface SubscriptionEvents {
  onRead(messages: Message[]): void;
  /** The acknowledgements that are awaited have changed, with no call and no read to show it. */
  onAwaited(): void;
  onConnect(): void;
  onDisconnect(error: Error): void;
  /** `refused` means that no link can be had until someone changes something. */
  onError(error: Error, refused?: boolean): void;
}

/** A channel or a pattern that the application wants. */
interface Subscription {
  key: string;
  family: Family;
  name: Uint8Array;
  /** Set for a sharded channel in a Cluster. */
  slot: number | undefined;
  place: { state: "waiting" } | { state: "sent" | "active"; session: Session };
  /** Whether it has ever been active. The application then counts on it, with no call to reject. */
  accepted: boolean;
  /** How often Redis has put it off or refused it since it was last active. */
  attempt: number;
  /** What `subscribe` calls wait on. */
  ack: PromiseWithResolvers<void> | undefined;
}

const MAX_SUBSCRIPTIONS = 1_000_000;
const WAITING = { state: "waiting" } as const;

/** How the names of a Sentinel's own events start, and the patterns that can match them. */
const SENTINEL_EVENT = /^([-+*?[\\]|__sentinel__)/;

const decoder = new TextDecoder();
const keyOf = (family: Family, name: Uint8Array) => `${family}:${name.toBase64()}`;
const quote = ({ name }: Subscription) => JSON.stringify(decoder.decode(name));

/** Remembers what is wanted, and keeps it subscribed on whichever link should carry it. */
export class Subscriptions {
  readonly #router: Router;
  readonly #events: SubscriptionEvents;
  readonly #sessions = new Map<Link, Session>();
  readonly #wanted = new Map<string, Subscription>();
  /** Those that are wanted and not active. */
  readonly #inactive = new Set<Subscription>();
  /** Those that wait for a link, as opposed to an acknowledgement or a backoff. */
  readonly #unplaced = new Set<Subscription>();
  /** Those that Redis cannot serve for the moment. */
  readonly #postponed: RetryGroup<Subscription>;
  /** Those that it once accepted and now refuses. Their long backoff must not delay the others. */
  readonly #refused: RetryGroup<Subscription>;
  /** What `unsubscribe` calls wait on. */
  readonly #leaving = new Map<string, PromiseWithResolvers<void>>();
  /** Which of `onConnect` and `onDisconnect` was called last, if either. */
  #state: "starting" | "connected" | "interrupted" | "closed" = "starting";
  /** What a plain URL has led to. It is asked only once, so that a reconnect is no slower. */
  #server: { sentinelHint: string | undefined } | undefined;

  constructor(settings: Settings, events: SubscriptionEvents) {
    this.#events = events;
    this.#router = new Router(settings, {
      vet: async (link) => {
        if (settings.topology.kind !== "single" || (this.#server && !this.#server.sentinelHint)) {
          return;
        }
        this.#server = { sentinelHint: sentinelHint(await link.attempt(["ROLE"])) };
      },
      onOpen: (link) => this.#open(link, settings),
      onLost: (link, cause) => this.#lose(link, cause),
      onDialError: (error, refused) => {
        if (refused) this.rejectCalls(error);
        events.onError(error, refused);
      },
      onRoutes: () => {
        for (const subscription of [...this.#unplaced]) this.#place(subscription);
        events.onAwaited();
        this.#checkConnected();
      },
    });
    const retry = (due: Subscription[]) => {
      for (const subscription of due) this.#place(subscription);
      events.onAwaited();
    };
    this.#postponed = new RetryGroup(this.#router, retry);
    this.#refused = new RetryGroup(this.#router, retry);
  }

  /** True from `onConnect` to `onDisconnect`. */
  get connected(): boolean {
    return this.#state === "connected";
  }

  /** The links that are open. */
  get sessions(): Iterable<Session> {
    return this.#sessions.values();
  }

  /** Resolves when Redis has acknowledged the name, or it is no longer wanted. */
  add(family: Family, name: Uint8Array): Promise<void> | undefined {
    const key = keyOf(family, name);
    let subscription = this.#wanted.get(key);
    if (!subscription) {
      if (this.#wanted.size >= MAX_SUBSCRIPTIONS) {
        const error = new RangeError(`Cannot subscribe: the limit is ${MAX_SUBSCRIPTIONS} names`);
        this.#events.onError(error);
        return Promise.reject(error);
      }
      const slot = family === "s" && this.#router.cluster ? slotOf(name) : undefined;
      subscription = {
        key,
        family,
        name,
        slot,
        place: WAITING,
        accepted: false,
        attempt: 0,
        ack: undefined,
      };
      this.#wanted.set(key, subscription);
      this.#inactive.add(subscription);
      const { promise } = subscription.ack = Promise.withResolvers<void>();
      this.#place(subscription);
      return promise;
    }
    if (subscription.place.state === "active") return undefined;
    return (subscription.ack ??= Promise.withResolvers()).promise;
  }

  /** Resolves when Redis no longer sends the name's messages. */
  remove(family: Family, name: Uint8Array): Promise<void> | undefined {
    const key = keyOf(family, name);
    const subscription = this.#wanted.get(key);
    if (!subscription) return this.#leaving.get(key)?.promise;
    this.#forget(subscription);
    subscription.ack?.resolve();
    const { place } = subscription;
    const session = place.state === "waiting" || place.session.link.cause ? null : place.session;
    if (session) {
      const left = Promise.withResolvers<void>();
      this.#leaving.get(key)?.resolve(left.promise);
      this.#leaving.set(key, left);
      session.unsubscribe(family, name, (error) => {
        if (this.#leaving.get(key) === left) this.#leaving.delete(key);
        // A link that is lost, or a slot that has left, takes the subscription with it.
        if (!(error instanceof RespError) || error.code === "MOVED") return left.resolve();
        // So does a new link, where Redis cannot serve this one.
        if (isTransient(error)) {
          session.link.fail("not_ready", error.message, { cause: error });
          return left.resolve();
        }
        left.reject(error);
        this.#events.onError(
          new RespError(`${error.message} (unsubscribing from ${quote(subscription)})`),
        );
      });
    }
    const left = this.#leaving.get(key)?.promise;
    this.#checkConnected();
    return left;
  }

  /** Removes every name that is wanted, and waits as well for those that are on their way out. */
  removeAll(): Promise<unknown> {
    for (const { family, name } of [...this.#wanted.values()]) this.remove(family, name);
    return Promise.all([...this.#leaving.values()].map(({ promise }) => promise));
  }

  /** Rejects the calls that wait. What they asked for is still wanted. */
  rejectCalls(error: Error): void {
    for (const subscription of this.#inactive) {
      subscription.ack?.reject(error);
      subscription.ack = undefined;
    }
    if (error instanceof ConnectionError && error.code !== "queue_full") return;
    for (const left of this.#leaving.values()) left.reject(error);
    this.#leaving.clear();
  }

  close(cause: ConnectionError): Promise<void> {
    this.rejectCalls(cause);
    for (const subscription of this.#wanted.values()) this.#forget(subscription);
    this.#sessions.clear();
    this.#state = "closed";
    return this.#router.close(cause);
  }

  #open(link: Link, { readTimeout, writeTimeout, keepAliveInterval }: Settings): void {
    const idleTimeout = keepAliveInterval === 0 ? readTimeout : 0;
    link.watch({ readTimeout, writeTimeout, keepAliveInterval, idleTimeout });
    const session: Session = new Session(link, {
      onRead: this.#events.onRead,
      onDropped: (channel) => this.#follow(channel, session),
    });
    this.#sessions.set(link, session);
  }

  #lose(link: Link, cause: ConnectionError): void {
    const session = this.#sessions.get(link)!;
    this.#sessions.delete(link);
    let [carried, heard] = [false, false];
    for (const subscription of this.#wanted.values()) {
      const { place } = subscription;
      if (place.state === "waiting" || place.session !== session) continue;
      carried = true;
      heard ||= place.state === "active";
      subscription.place = WAITING;
      this.#inactive.add(subscription);
      this.#unplaced.add(subscription);
    }
    // A Cluster node whose channels have all gone elsewhere is no loss.
    if (carried || !this.#router.linkFor(undefined)) this.#interrupt(cause, heard);
    this.#events.onAwaited();
  }

  /** Follows a sharded channel whose slot has moved. */
  #follow(channel: Uint8Array, session: Session): void {
    const subscription = this.#wanted.get(keyOf("s", channel));
    // One that was unsubscribed and wanted again is not active until after this frame.
    if (subscription?.place.state !== "active" || subscription.place.session !== session) return;
    this.#inactive.add(subscription);
    // The old owner answers with the new one's address.
    this.#place(subscription);
    if (this.#state === "interrupted") return;
    const message = `The slot of a sharded channel has left ${session.link.name}`;
    this.#interrupt(new ConnectionError("slot_moved", message), true);
  }

  #place(subscription: Subscription): void {
    // A callback may have unsubscribed it while those ahead of it were placed.
    if (!this.#inactive.has(subscription)) return;
    const link = this.#router.linkFor(subscription.slot);
    const session = link && this.#sessions.get(link);
    subscription.place = session ? { state: "sent", session } : WAITING;
    if (!session) return void this.#unplaced.add(subscription);
    this.#unplaced.delete(subscription);
    // A Sentinel acknowledges any name, and then sends nothing but its own events.
    const hint = this.#server?.sentinelHint;
    if (hint && !SENTINEL_EVENT.test(decoder.decode(subscription.name))) {
      const message = `Cannot subscribe to ${quote(subscription)} on ${link.name}: ${hint}`;
      const error = new ConnectionError("handshake_failed", message);
      return this.#refuse(subscription, error, error);
    }
    session.subscribe(subscription.family, subscription.name, (error) => {
      // When a link is lost, `#lose` takes back all that it carried.
      if (error instanceof ConnectionError || !this.#inactive.has(subscription)) return;
      if (error) this.#handleRefusal(subscription, error, session.link);
      else {
        subscription.place = { state: "active", session };
        subscription.accepted = true;
        subscription.attempt = 0;
        this.#inactive.delete(subscription);
        subscription.ack?.resolve();
        subscription.ack = undefined;
      }
      this.#checkConnected();
    });
  }

  #handleRefusal(subscription: Subscription, error: RespError, link: Link): void {
    const { cluster } = this.#router;
    const redirect = cluster && parseRedirect(error, link);
    if (!redirect && !isTransient(error)) {
      const explained = explainRedirect(error);
      const named = new RespError(`${explained.message} (subscribing to ${quote(subscription)})`);
      return this.#refuse(subscription, explained, named);
    }
    // ASKING is not allowed on a subscribed link, so an ASK waits for the move to finish.
    if (redirect && !redirect.once) {
      cluster.move(redirect);
      // Two nodes can each name the other for a moment.
      if (subscription.attempt++ < 2) return this.#place(subscription);
    }
    subscription.place = WAITING;
    if (this.#postponed.add(subscription, ++subscription.attempt)) this.#events.onError(error);
  }

  /** Forgets a new name. One that was active stays wanted, and so holds `onConnect` back. */
  #refuse(subscription: Subscription, forCall: Error, forCallback: Error): void {
    if (subscription.accepted) {
      subscription.place = WAITING;
      this.#refused.add(subscription, ++subscription.attempt);
    } else this.#forget(subscription);
    subscription.ack?.reject(forCall);
    subscription.ack = undefined;
    this.#events.onError(forCallback);
  }

  #forget(subscription: Subscription): void {
    this.#wanted.delete(subscription.key);
    this.#inactive.delete(subscription);
    this.#unplaced.delete(subscription);
    this.#postponed.delete(subscription);
    this.#refused.delete(subscription);
  }

  /** `heard` means that a subscription was active, which it can be before the first `onConnect`. */
  #interrupt(cause: ConnectionError, heard: boolean): void {
    const isNews = this.#state === "connected" || (this.#state === "starting" && heard);
    if (!isNews) return this.#events.onError(cause);
    this.#state = "interrupted";
    this.#events.onDisconnect(cause);
  }

  #checkConnected(): void {
    if (this.#state === "connected" || this.#state === "closed") return;
    if (this.#inactive.size > 0 || !this.#router.linkFor(undefined)) return;
    this.#state = "connected";
    this.#events.onConnect();
  }
}
