// What `sub` and `pub` share: the server's URL, and what they say of the connection.
import type { ReconnectOptions } from "../connection/mod.ts";
import { painter, UsageError, writeErr } from "./_command.ts";

/** The flag that names the server. */
export const URL_OPTION = { url: { type: "string", short: "u" } } as const;

/** That flag's line of help. */
export const URL_HELP = "  -u, --url URL    The server: REDIS_URL, or else redis://127.0.0.1:6379";

/** Tells the user of something that does not end the command. */
export function note(text: string): void {
  writeErr(`${painter(Deno.stderr)("dim", text)}\n`);
}

/**
 * Runs `work` with a client. A server that cannot be reached at all is an error, since the URL is
 * likely wrong. One that goes away later is waited for.
 */
export async function withClient<Client extends AsyncDisposable>(
  url: string | undefined,
  open: (url: string, options: ReconnectOptions) => Client,
  work: (client: Client) => Promise<void>,
): Promise<void> {
  const unreachable = Promise.withResolvers<never>();
  const givenUp = new AbortController();
  /** The latest failure that was shown, or `undefined` until the first disconnect. */
  let shown: string | undefined;
  const options: ReconnectOptions = {
    signal: givenUp.signal,
    // Someone is watching, and a restart should not cost them half a minute.
    maxReconnectDelay: 2000,
    onDisconnect(error) {
      shown = "";
      note(`Disconnected: ${error.message}`);
    },
    onError(error) {
      if (shown === undefined) {
        unreachable.reject(error);
        // Or closing would wait for a queue that can never be sent.
        givenUp.abort();
      } else if (shown !== error.message) {
        shown = error.message;
        note(`Retrying: ${shown}`);
      }
    },
  };
  const address = url ?? (Deno.env.get("REDIS_URL") || "redis://127.0.0.1:6379");
  let opened;
  try {
    opened = open(address, options);
  } catch (cause) {
    throw url === undefined ? cause : new UsageError((cause as Error).message, { cause });
  }
  await using client = opened;
  await Promise.race([work(client), unreachable.promise]);
}
