// What later folders need of the connection layer, and users should not see.
export { abortable, onAbort } from "./_abort.ts";
export { backoffDelay, sleep } from "./_backoff.ts";
export { notify, toError } from "./_callbacks.ts";
export { checkOptions } from "./_check_options.ts";
export { checkRange, MAX_DELAY } from "./_check_range.ts";
export { type ClusterNode, isTransient, parseRedirect } from "./_cluster.ts";
export { failDemoted, leaveIfReadOnly } from "./_demotion.ts";
export { createDeployment, type Deployment } from "./_deployment.ts";
export { parseGoDuration } from "./_go_duration.ts";
export { explainRedirect, sentinelHint } from "./_hints.ts";
export type { Link, Request } from "./_link.ts";
export { failure } from "./_open_link.ts";
export { Queue } from "./_queue.ts";
export { isReplica } from "./_replies.ts";
export { Router } from "./_router.ts";
export { RECONNECT_OPTIONS, resolveSettings, type Settings } from "./_settings.ts";
export { slotOf } from "./_slot.ts";
export { parseRedisUrl } from "./_url.ts";
