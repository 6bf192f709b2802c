// This suite is type-checked, since the types must fit too. The shared support is not, so it is
// imported by a URL that the checker does not follow.
interface Redis extends AsyncDisposable {
  url: string;
  stop(): Promise<void>;
  start(): Promise<void>;
}

export const { startRedis }: { startRedis(): Promise<Redis> } = await import(
  new URL("../support/redis_server.ts", import.meta.url).href
);
