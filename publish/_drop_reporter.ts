import { notify, toError } from "../connection/_internal.ts";
import type { OutgoingMessage, QueueOptions } from "./options.ts";

/** Counts the fire-and-forget messages that are lost, and tells the application. */
export class DropReporter {
  count = 0;
  readonly #options: QueueOptions;
  /** A callback that sends into the same full queue must not be called again for that. */
  #reporting = false;

  constructor({ onDrop, onError }: QueueOptions) {
    this.#options = { onDrop, onError };
  }

  /** Returns false, which is what `send` returns for a drop. */
  report(thrown: unknown, message: OutgoingMessage): false {
    this.count++;
    if (this.#reporting) return false;
    const { onDrop, onError } = this.#options;
    this.#reporting = true;
    if (onDrop) notify(onDrop, [toError(thrown), message], onError);
    else notify(onError, [toError(thrown)]);
    this.#reporting = false;
    return false;
  }
}
