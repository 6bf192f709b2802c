import { RespError } from "../resp/mod.ts";
import { isTransient, parseRedirect } from "./_cluster.ts";
import type { Link } from "./_link.ts";
import { Router } from "./_router.ts";
import { type Family, Session } from "./_session.ts";
import type { Settings } from "./_settings.ts";
import { slotOf } from "./_slot.ts";
import { ConnectionError } from "./connection_error.ts";
import type { Message } from "./message.ts";

/** What the subscriber hears of its subscriptions. */
export interface SubscriptionEvents {
  onRead(messages: Message[]): void;
  /** Commands have gone out that no call asked for, perhaps on a link that is paused. */
  onResent(): void;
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
  /** How often Redis has put it off since it was last active. */
  attempt: number;
  /** What `subscribe` calls wait on. */
  ack: PromiseWithResolvers<void> | undefined;
}

const MAX_SUBSCRIPTIONS = 1_000_000;
const WAITING = { state: "waiting" } as const;

const keyOf = (family: Family, name: Uint8Array) => `${family}:${name.toBase64()}`;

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
  /** Those that wait for a backoff, which they share. */
  readonly #postponed = new Set<Subscription>();
  /** What `unsubscribe` calls wait on. */
  readonly #leaving = new Map<string, PromiseWithResolvers<void>>();
  /** True from `onConnect` to `onDisconnect`. */
  connected = false;

  constructor(settings: Settings, events: SubscriptionEvents) {
    this.#events = events;
    this.#router = new Router(settings, {
      onOpen: (link) => this.#open(link, settings),
      onLost: (link, cause) => this.#lose(link, cause),
      onDialError: (error, refused) => {
        if (refused) this.rejectCalls(error);
        events.onError(error, refused);
      },
      onRoutes: () => {
        for (const subscription of [...this.#unplaced]) this.#place(subscription);
        events.onResent();
        this.#checkConnected();
      },
    });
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
        return Promise.reject(
          new RangeError(`Cannot subscribe: the limit is ${MAX_SUBSCRIPTIONS} subscriptions`),
        );
      }
      const slot = family === "s" && this.#router.cluster ? slotOf(name) : undefined;
      subscription = { key, family, name, slot, place: WAITING, attempt: 0, ack: undefined };
      this.#wanted.set(key, subscription);
      this.#inactive.add(subscription);
      this.#place(subscription);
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
        if (!isTransient(error)) return left.reject(error);
        session.link.fail("not_ready", error.message, { cause: error });
        left.resolve();
      });
    }
    const left = this.#leaving.get(key)?.promise;
    this.#checkConnected();
    return left;
  }

  /** The names that are wanted in one family. */
  names(family: Family): Uint8Array[] {
    return [...this.#wanted.values()].filter((s) => s.family === family).map(({ name }) => name);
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
    this.connected = false;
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

  #lose(link: Link, cause: ConnectionError): boolean {
    const session = this.#sessions.get(link)!;
    this.#sessions.delete(link);
    let [carried, restored] = [false, true];
    for (const subscription of this.#wanted.values()) {
      const { place } = subscription;
      if (place.state === "waiting" || place.session !== session) continue;
      carried = true;
      restored &&= place.state === "active";
      subscription.place = WAITING;
      this.#inactive.add(subscription);
      this.#unplaced.add(subscription);
    }
    // A Cluster node whose channels have all gone elsewhere is no loss.
    if (carried || !this.#router.linkFor(undefined)) this.#interrupt(cause);
    return restored;
  }

  /** Follows a sharded channel whose slot has moved. */
  #follow(channel: Uint8Array, session: Session): void {
    const subscription = this.#wanted.get(keyOf("s", channel));
    // One that was unsubscribed and wanted again is not active until after this frame.
    if (subscription?.place.state !== "active" || subscription.place.session !== session) return;
    this.#inactive.add(subscription);
    // The old owner answers with the new one's address.
    this.#place(subscription);
    if (!this.connected) return;
    const message = `The slot of a sharded channel has left ${session.link.name}`;
    this.#interrupt(new ConnectionError("slot_moved", message));
  }

  #place(subscription: Subscription): void {
    const link = this.#router.linkFor(subscription.slot);
    const session = link && this.#sessions.get(link);
    subscription.place = session ? { state: "sent", session } : WAITING;
    if (!session) return void this.#unplaced.add(subscription);
    this.#unplaced.delete(subscription);
    session.subscribe(subscription.family, subscription.name, (error) => {
      // When a link is lost, `#lose` takes back all that it carried.
      if (error instanceof ConnectionError || !this.#inactive.has(subscription)) return;
      if (error) this.#handleRefusal(subscription, error, session.link);
      else {
        subscription.place = { state: "active", session };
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
      this.#forget(subscription);
      subscription.ack?.reject(error);
      const name = JSON.stringify(new TextDecoder().decode(subscription.name));
      return this.#events.onError(new RespError(`${error.message} (subscribing to ${name})`));
    }
    // ASKING is not allowed on a subscribed link, so an ASK waits for the move to finish.
    if (redirect && !redirect.once) {
      cluster.move(redirect);
      // Two nodes can each name the other for a moment.
      if (subscription.attempt++ < 2) return this.#place(subscription);
    }
    subscription.place = WAITING;
    this.#postponed.add(subscription);
    if (this.#postponed.size > 1) return;
    this.#router.retryLater(++subscription.attempt, () => {
      const due = [...this.#postponed];
      this.#postponed.clear();
      for (const postponed of due) this.#place(postponed);
      this.#events.onResent();
    });
    this.#events.onError(error);
  }

  #forget(subscription: Subscription): void {
    this.#wanted.delete(subscription.key);
    this.#inactive.delete(subscription);
    this.#unplaced.delete(subscription);
    this.#postponed.delete(subscription);
  }

  #interrupt(cause: ConnectionError): void {
    if (!this.connected) return this.#events.onError(cause);
    this.connected = false;
    this.#events.onDisconnect(cause);
  }

  #checkConnected(): void {
    if (this.connected || this.#inactive.size > 0 || !this.#router.linkFor(undefined)) return;
    this.connected = true;
    this.#events.onConnect();
  }
}
