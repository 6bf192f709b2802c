import {
  type ClusterNode,
  explainRedirect,
  isTransient,
  leaveIfReadOnly,
  type Link,
  parseRedirect,
  type Request,
  Router,
  type Settings,
  slotOf,
} from "../connection/_internal.ts";
import { ConnectionError } from "../connection/mod.ts";
import type { RespError, RespValue } from "../resp/mod.ts";
import type { Budget } from "./_budget.ts";
import { sizeOf, toCommand } from "./_message.ts";
import { RoleWatch } from "./_role_watch.ts";
import type { OutgoingMessage } from "./options.ts";

/** What the publisher hears of its links. */
export interface OutboxEvents {
  onConnect(): void;
  onDisconnect(error: Error): void;
  onError(error: Error): void;
}

/** Messages that must stay in order: those of one Cluster slot, or all the others. */
class Lane {
  readonly slot: number | undefined;
  /** Not written yet, oldest first. */
  waiting = new Set<Parcel>();
  /** Came back without having run. They go ahead of `waiting` once nothing is in flight. */
  bounced: Parcel[] = [];
  /** How many await a reply, all on `link`. */
  inFlight = 0;
  link: Link | undefined;
  /** True during a backoff. */
  resting = false;

  constructor(slot: number | undefined) {
    this.slot = slot;
  }
}

/** One message, from `submit` until it is confirmed or given up. */
class Parcel implements Request {
  readonly outbox: Outbox;
  readonly lane: Lane;
  readonly message: OutgoingMessage;
  readonly onCount: ((count: number) => void) | undefined;
  readonly onFailure: (error: Error, message: OutgoingMessage) => void;
  /** When it first had to wait. */
  since = 0;
  bounces = 0;
  /** Where an `ASK` has sent it. */
  asked: ClusterNode | undefined;
  withdrawn = false;

  constructor(
    outbox: Outbox,
    lane: Lane,
    message: OutgoingMessage,
    onCount: Parcel["onCount"],
    onFailure: Parcel["onFailure"],
  ) {
    this.outbox = outbox;
    this.lane = lane;
    this.message = message;
    this.onCount = onCount;
    this.onFailure = onFailure;
  }

  resolve(reply: RespValue): void {
    this.outbox.confirm(this, reply);
  }

  reject(error: RespError | ConnectionError): void {
    this.outbox.bounce(this, error);
  }
}

const MAX_BOUNCES = 16;
/** Two nodes can each name the other for a moment, so further redirects wait for a backoff. */
const IMMEDIATE_BOUNCES = 2;
const IGNORED: Request = { resolve() {}, reject() {} };

/**
 * Gets each message to the right link, in order, and holds it while there is none. A message is
 * written again only when it is certain not to have run.
 */
export class Outbox {
  readonly #budget: Budget;
  readonly #queueTimeout: number;
  readonly #router: Router;
  readonly #home = new Lane(undefined);
  /** The lanes of slots with messages under way. */
  readonly #slots = new Map<number, Lane>();
  /** The lanes in which something waits. */
  readonly #held = new Set<Lane>();
  /** One timer expires all waiting messages. It runs only while there are some. */
  #sweeper: ReturnType<typeof setInterval> | undefined;
  /** Why messages wait, and whether waiting is hopeless. A new link clears it. */
  #trouble: { error: Error; refused: boolean } | undefined;
  #closed = false;
  connected = false;

  constructor(settings: Settings, budget: Budget, queueTimeout: number, events: OutboxEvents) {
    this.#budget = budget;
    this.#queueTimeout = queueTimeout;
    const { readTimeout, writeTimeout, keepAliveInterval } = settings;
    const roles = new RoleWatch(keepAliveInterval, events.onError);
    let home: Link | undefined;
    this.#router = new Router(settings, {
      // A Cluster needs none: it carries a message from any node to all the others.
      vet: (link) => roles.vet(link),
      onOpen: (link) => {
        link.watch({ readTimeout, writeTimeout, keepAliveInterval });
        this.#trouble = undefined;
        if (link !== this.#router.linkFor(undefined)) return;
        home = link;
        this.connected = true;
        events.onConnect();
      },
      onLost: (link, error) => {
        this.#trouble = { error, refused: false };
        if (link === home) {
          this.connected = false;
          events.onDisconnect(error);
        } else events.onError(error);
      },
      onDialError: (error, refused) => {
        this.#trouble = { error, refused };
        if (refused) this.#giveUp(() => error);
        events.onError(error);
      },
      onRoutes: () => {
        for (const lane of [...this.#held]) this.#pump(lane);
      },
    });
  }

  /** Takes a message, or throws if it cannot. Later, exactly one of the callbacks is called. */
  submit(
    message: OutgoingMessage,
    onCount: Parcel["onCount"],
    onFailure: Parcel["onFailure"],
  ): Parcel {
    const slot = message.sharded && this.#router.cluster ? slotOf(message.channel) : undefined;
    const link = this.#router.linkFor(slot);
    if (!link && this.#trouble?.refused) throw this.#trouble.error;
    this.#budget.take(sizeOf(message));

    let lane = slot === undefined ? this.#home : this.#slots.get(slot);
    if (!lane) this.#slots.set(slot!, lane = new Lane(slot));
    const parcel = new Parcel(this, lane, message, onCount, onFailure);
    if (link && lane.waiting.size === 0 && this.#isClear(lane, link)) {
      this.#write(parcel, link);
    } else {
      parcel.since = performance.now();
      lane.waiting.add(parcel);
      this.#hold(lane);
    }
    return parcel;
  }

  /** Makes sure that a message is not written from now on. */
  withdraw(parcel: Parcel): void {
    parcel.withdrawn = true;
    if (!parcel.lane.waiting.delete(parcel)) return;
    this.#budget.release(sizeOf(parcel.message));
    if (parcel.lane.waiting.size === 0) this.#pump(parcel.lane);
  }

  /** Handles a reply that is no error. */
  confirm(parcel: Parcel, reply: RespValue): void {
    const { lane } = parcel;
    if (typeof reply !== "number") {
      lane.link!.fail("protocol_error", "the server answered a publish with no count");
      const { code, message } = lane.link!.cause!;
      return this.bounce(parcel, new ConnectionError(code, message, { outcomeUnknown: true }));
    }
    this.#budget.release(sizeOf(parcel.message));
    parcel.onCount?.(reply);
    if (--lane.inFlight === 0) this.#pump(lane);
  }

  /** Handles an error reply, or the loss of the link. */
  bounce(parcel: Parcel, error: RespError | ConnectionError): void {
    const { lane } = parcel;
    const again = error instanceof ConnectionError
      ? !error.outcomeUnknown
      : this.#handleRefusal(parcel, error);
    if (again && !this.#closed && !parcel.withdrawn) {
      parcel.since ||= performance.now();
      lane.bounced.push(parcel);
    } else if (error instanceof ConnectionError || this.#router.cluster) this.#fail(parcel, error);
    else this.#fail(parcel, explainRedirect(error));
    if (--lane.inFlight === 0) this.#pump(lane);
  }

  /** Fails every message with `cause`, and resolves when no socket and no timer is left. */
  close(cause: ConnectionError): Promise<void> {
    this.#closed = true;
    this.connected = false;
    const closed = this.#router.close(cause);
    this.#giveUp(() => cause);
    return closed;
  }

  /** Gives whether the message should be sent again. */
  #handleRefusal(parcel: Parcel, error: RespError): boolean {
    const { lane } = parcel;
    const link = lane.link!;
    const { cluster } = this.#router;
    const redirect = cluster && parseRedirect(error, link);
    const demoted = leaveIfReadOnly(link, error);
    if (!(redirect || demoted || isTransient(error)) || ++parcel.bounces > MAX_BOUNCES) {
      return false;
    }
    this.#trouble = { error, refused: false };
    parcel.asked = redirect?.once ? redirect.node : undefined;
    if (redirect && !redirect.once) cluster.move(redirect);
    if (!lane.resting && !(redirect && parcel.bounces <= IMMEDIATE_BOUNCES)) {
      lane.resting = true;
      this.#router.retryLater(parcel.bounces, () => {
        lane.resting = false;
        this.#pump(lane);
      });
    }
    return true;
  }

  /** Whether a write to `link` now would overtake nothing. */
  #isClear(lane: Lane, link: Link): boolean {
    return !lane.resting && lane.bounced.length === 0 &&
      (lane.inFlight === 0 || lane.link === link);
  }

  #write(parcel: Parcel, link: Link): void {
    parcel.lane.link = link;
    parcel.lane.inFlight++;
    if (parcel.asked) link.send(["ASKING"], IGNORED);
    link.send(toCommand(parcel.message), parcel);
    link.headStart();
  }

  /** Writes whatever in a lane can go now. */
  #pump(lane: Lane): void {
    if (lane.bounced.length > 0 && lane.inFlight === 0) {
      lane.waiting = new Set([...lane.bounced, ...lane.waiting]);
      for (const parcel of lane.bounced.splice(0)) {
        if (parcel.withdrawn && lane.waiting.delete(parcel)) {
          this.#budget.release(sizeOf(parcel.message));
        }
      }
    }
    for (const parcel of lane.waiting) {
      const { asked } = parcel;
      const link = asked ? this.#router.linkTo(asked) : this.#router.linkFor(lane.slot);
      if (!link || !this.#isClear(lane, link)) return this.#hold(lane);
      lane.waiting.delete(parcel);
      this.#write(parcel, link);
    }
    if (this.#held.delete(lane) && this.#held.size === 0) {
      clearInterval(this.#sweeper);
      this.#sweeper = undefined;
    }
    if (lane.inFlight === 0 && this.#slots.get(lane.slot!) === lane) this.#slots.delete(lane.slot!);
  }

  #hold(lane: Lane): void {
    this.#held.add(lane);
    if (this.#queueTimeout === 0 || this.#closed) return;
    this.#sweeper ??= setInterval(() => this.#expire(), Math.min(1000, this.#queueTimeout / 8));
  }

  #expire(): void {
    const cause = this.#trouble?.error;
    const error = new ConnectionError(
      "timeout",
      `Cannot publish: no server took the message within ${this.#queueTimeout} ms` +
        (cause ? ` (${cause.message})` : ""),
      { cause },
    );
    const oldest = performance.now() - this.#queueTimeout;
    this.#giveUp((parcel) => parcel.since <= oldest ? error : undefined);
  }

  /** Fails the waiting messages of each lane, up to the first that has no reason to. */
  #giveUp(reason: (parcel: Parcel) => Error | undefined): void {
    const failed: [Parcel, Error][] = [];
    for (const lane of [...this.#held]) {
      for (const parcel of lane.waiting) {
        const error = reason(parcel);
        if (!error) break;
        lane.waiting.delete(parcel);
        failed.push([parcel, error]);
      }
      this.#pump(lane);
    }
    // Last, since a callback may submit more.
    for (const [parcel, error] of failed) this.#fail(parcel, error);
  }

  #fail(parcel: Parcel, error: Error): void {
    this.#budget.release(sizeOf(parcel.message));
    parcel.onFailure(error, parcel.message);
  }
}
