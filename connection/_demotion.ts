import type { RespError } from "../resp/mod.ts";
import type { Link } from "./_link.ts";

/** Ends a link whose server was the master. */
export function failDemoted(link: Link): void {
  link.fail("not_master", "it has become a replica");
}

/** Ends the link if an error reply is a replica's refusal to write, and gives whether it is. */
export function leaveIfReadOnly(link: Link, error: RespError): boolean {
  // Before Redis 7, an error inside a script is wrapped in ERR.
  if (!/(^|-)READONLY /.test(error.message)) return false;
  // The replies that have come already are worth reading first: they leave less in doubt.
  link.onBatch = () => failDemoted(link);
  return true;
}
