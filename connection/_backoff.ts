import { onAbort } from "./_abort.ts";

const FIRST_DELAY = 50;

/** Milliseconds before a retry: none for attempt 0, then doubling up to `max`, with full jitter. */
export function backoffDelay(attempt: number, max: number): number {
  return attempt === 0 ? 0 : Math.random() * Math.min(max, FIRST_DELAY * 2 ** (attempt - 1));
}

/** Waits, and resolves early if the signal aborts. */
export function sleep(milliseconds: number, signal: AbortSignal): Promise<void> {
  if (milliseconds === 0 || signal.aborted) return Promise.resolve();
  return new Promise((resolve) => {
    const timer = setTimeout(wake, milliseconds);
    const forget = onAbort(signal, wake);
    function wake() {
      clearTimeout(timer);
      forget();
      resolve();
    }
  });
}
