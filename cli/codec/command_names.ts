import { decodeText } from "../../resp/_internal.ts";

// To Redis, any line of text is an inline command. Knowing the names tells a real one from damage.
const NAMES = new Set(
  `
  acl append asking auth bgrewriteaof bgsave bitcount bitfield bitfield_ro bitop bitpos blmove
  blmpop blpop brpop brpoplpush bzmpop bzpopmax bzpopmin client cluster command config copy dbsize
  debug decr decrby del discard dump echo eval eval_ro evalsha evalsha_ro exec exists expire
  expireat expiretime failover fcall fcall_ro flushall flushdb function geoadd geodist geohash
  geopos georadius georadius_ro georadiusbymember georadiusbymember_ro geosearch geosearchstore get
  getbit getdel getex getrange getset hdel hello hexists hexpire hexpireat hexpiretime hget hgetall
  hgetdel hgetex hincrby hincrbyfloat hkeys hlen hmget hmset hpersist hpexpire hpexpireat
  hpexpiretime hpttl hrandfield hscan hset hsetex hsetnx hstrlen httl hvals incr incrby incrbyfloat
  info keys lastsave latency lcs lindex linsert llen lmove lmpop lolwut lpop lpos lpush lpushx
  lrange lrem lset ltrim memory mget migrate module monitor move mset msetnx multi object persist
  pexpire pexpireat pexpiretime pfadd pfcount pfdebug pfmerge pfselftest ping psetex psubscribe
  psync pttl publish pubsub punsubscribe quit randomkey readonly readwrite rename renamenx replconf
  replicaof reset restore restore-asking role rpop rpoplpush rpush rpushx sadd save scan scard
  script sdiff sdiffstore select sentinel set setbit setex setnx setrange shutdown sinter
  sintercard sinterstore sismember slaveof slowlog smembers smismember smove sort sort_ro spop
  spublish srandmember srem sscan ssubscribe strlen subscribe substr sunion sunionstore
  sunsubscribe swapdb sync time touch ttl type unlink unsubscribe unwatch wait waitaof watch xack
  xackdel xadd xautoclaim xclaim xdel xdelex xgroup xinfo xlen xpending xrange xread xreadgroup
  xrevrange xsetid xtrim zadd zcard zcount zdiff zdiffstore zincrby zinter zintercard zinterstore
  zlexcount zmpop zmscore zpopmax zpopmin zrandmember zrange zrangebylex zrangebyscore zrangestore
  zrank zrem zremrangebylex zremrangebyrank zremrangebyscore zrevrange zrevrangebylex
  zrevrangebyscore zrevrank zscan zscore zunion zunionstore
`.trim().split(/\s+/),
);

const hashOf = (bytes: Uint8Array) => {
  let hash = 0;
  for (let i = 0; i < bytes.length; i++) hash = (hash * 31 + bytes[i]) & 0xfffffff;
  return hash;
};

const BY_HASH = new Map(
  [...NAMES].flatMap((name) => [name, name.toUpperCase()])
    .map((name) => [hashOf(new TextEncoder().encode(name)), name]),
);

/** Like `isCommandName`. Names in one case need no string, which saves a tenth on a short line. */
export function isCommandWord(word: Uint8Array): boolean {
  const name = BY_HASH.get(hashOf(word));
  let same = name?.length === word.length;
  for (let i = 0; same && i < word.length; i++) same = word[i] === name!.charCodeAt(i);
  return same || isCommandName(decodeText(word));
}

/** Whether `word` names a command of Redis, or is shaped like a module's, such as `JSON.SET`. */
export function isCommandName(word: string): boolean {
  return NAMES.has(word.toLowerCase()) || /^[a-z]{2,10}\.[a-z_]{3,24}$/i.test(word);
}
