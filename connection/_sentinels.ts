import { RespError, type RespValue } from "../resp/mod.ts";
import { distinct, formatAddress, type TcpAddress } from "./_address.ts";
import { onAbort } from "./_abort.ts";
import { backoffDelay, sleep } from "./_backoff.ts";
import type { Link } from "./_link.ts";
import { failure, openLink, tryEach } from "./_open_link.ts";
import { isReplica, itemsOf, textOf } from "./_replies.ts";
import type { Settings } from "./_settings.ts";
import type { Topology } from "./_url.ts";
import { ConnectionError } from "./connection_error.ts";

/** A link to a Sentinel that listens for `+switch-master`. */
interface Watch {
  link: Link;
  /** The master, as that Sentinel last named it. */
  master: TcpAddress;
  onSwitch?: () => void;
}

/** A failover goes unheard while no Sentinel is watched, so this is short and not an option. */
const MAX_REWATCH_DELAY = 1000;
const WATCH_KEEPALIVE = 5000;

/** Finds the master through Sentinels, and ends its link when they name another. */
export class Sentinels {
  readonly #settings: Settings;
  readonly #sentinelSettings: Settings;
  readonly #masterName: string;
  readonly #seeds: TcpAddress[];
  /** The order to ask in: the last Sentinel that led to a master, the URL's, then their peers. */
  #candidates: TcpAddress[];

  constructor(settings: Settings, topology: Topology & { kind: "sentinel" }) {
    const { credentials, masterName, seeds } = topology;
    this.#settings = settings;
    this.#sentinelSettings = {
      ...settings,
      credentials: credentials && (() => credentials),
      database: 0,
      protocol: 2,
    };
    this.#masterName = masterName;
    this.#seeds = this.#candidates = seeds;
  }

  /** Opens a link to the master. */
  async open(signal: AbortSignal): Promise<Link> {
    const watch = await this.#watch(signal);
    try {
      const link = await this.#openMaster(watch.master, signal);
      link.own(this.#guard(link, watch));
      return link;
    } catch (error) {
      await watch.link.close();
      // This Sentinel may be out of date, or on the wrong side of a partition.
      this.#candidates = [...this.#candidates.slice(1), this.#candidates[0]];
      throw error;
    }
  }

  #openMaster(address: TcpAddress, signal: AbortSignal): Promise<Link> {
    return openLink(address, this.#settings, signal, async (link) => {
      if (isReplica(await link.attempt(["ROLE"]))) {
        throw failure("not_master", link.name, "a Sentinel names it master, but it is a replica");
      }
    }).catch((error) => {
      if (error?.code !== "auth_failed" || this.#settings.credentials) throw error;
      const hint = "in a Sentinel URL, the master's is the option password";
      throw new ConnectionError("auth_failed", `${error.message} (${hint})`, { cause: error });
    });
  }

  /** Keeps some Sentinel watched for as long as `link` is open. */
  async #guard(link: Link, first: Watch): Promise<void> {
    let watch: Watch | undefined = first;
    for (let attempt = 0; watch || !link.cause; attempt++) {
      if (watch) {
        const current = watch;
        current.onSwitch = () => {
          const master = formatAddress(current.master);
          if (master !== link.name) link.fail("not_master", `the master is now ${master}`);
        };
        current.onSwitch();
        const forget = onAbort(link.signal, () => current.link.close());
        await (link.cause ? current.link.close() : current.link.closed);
        forget();
      }
      await sleep(backoffDelay(attempt, MAX_REWATCH_DELAY), link.signal);
      // The master still serves while every Sentinel is down, so that ends nothing.
      watch = await this.#watch(link.signal).catch(() => undefined);
    }
  }

  #watch(signal: AbortSignal): Promise<Watch> {
    return tryEach(this.#candidates, signal, async (address) => {
      let watch!: Watch;
      await openLink(address, this.#sentinelSettings, signal, async (link) => {
        watch = await this.#ask(link, address);
      }).catch((error) => {
        if (error?.code !== "auth_failed") throw error;
        const hint = "it is a Sentinel, whose password goes before the URL's host";
        throw new ConnectionError("auth_failed", `${error.message} (${hint})`, { cause: error });
      });
      const keepAliveInterval = this.#settings.keepAliveInterval || WATCH_KEEPALIVE;
      watch.link.watch({ ...this.#settings, keepAliveInterval });
      return watch;
    });
  }

  async #ask(link: Link, address: TcpAddress): Promise<Watch> {
    const name = this.#masterName;
    const watch = { link } as Watch;
    link.intercept = (value) => {
      const [kind, , payload] = itemsOf(value).map(textOf);
      if (kind !== "message") return false;
      // <name> <old host> <old port> <new host> <new port>
      const words = payload?.split(" ") ?? [];
      if (words.slice(0, -4).join(" ") === name) {
        watch.master = { host: words.at(-2)!, port: Number(words.at(-1)) };
        watch.onSwitch?.();
      }
      return true;
    };
    // One write, so that no switch falls between the answer and the subscription.
    const [answer, peers, subscribed] = await Promise.all([
      link.attempt(["SENTINEL", "get-master-addr-by-name", name]),
      link.attempt(["SENTINEL", "sentinels", name]),
      link.attempt(["SUBSCRIBE", "+switch-master"]),
    ]);
    for (const cause of [answer, subscribed]) {
      if (!(cause instanceof RespError)) continue;
      const reason = `it does not serve as a Sentinel: ${cause.message}`;
      throw failure("handshake_failed", link.name, reason, { cause });
    }
    const [host, port] = itemsOf(answer).map(textOf);
    if (!host) {
      const reason = `this Sentinel knows no master named ${JSON.stringify(name)}`;
      throw failure("handshake_failed", link.name, reason);
    }
    watch.master ??= { host, port: Number(port) };
    this.#candidates = distinct([address, ...this.#seeds, ...itemsOf(peers).map(toAddress)]);
    return watch;
  }
}

function toAddress(peer: RespValue): TcpAddress {
  const fields = itemsOf(peer).map(textOf);
  const field = (name: string) => fields[fields.indexOf(name) + 1];
  return { host: field("ip"), port: Number(field("port")) };
}
