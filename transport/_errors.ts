import { TransportError } from "./transport_error.ts";

export function closedError(): TransportError {
  return new TransportError("closed", "The transport is closed");
}

export function conflictError(): TransportError {
  return new TransportError(
    "conflict",
    "Cannot dispatch: the idempotency key was used for a different update",
  );
}
