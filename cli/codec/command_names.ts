import { decodeText } from "../../resp/_internal.ts";

// To Redis, any line of text is an inline command. Knowing the names tells a real one from damage.
// They are what COMMAND lists in Redis 5.0 to 8.8 and in Valkey 9.1.
const NAMES = new Set(
  `
  acl append arcount ardel ardelrange arget argetrange argrep arinfo arinsert arlastitems arlen
  armget armset arnext arop arring arscan arseek arset asking auth bgrewriteaof bgsave bitcount
  bitfield bitfield_ro bitop bitpos blmove blmpop blpop brpop brpoplpush bzmpop bzpopmax bzpopmin
  client cluster clusterscan command commandlog config copy dbsize debug decr decrby del delex
  delifeq digest discard dump echo eval eval_ro evalsha evalsha_ro exec exists expire expireat
  expiretime failover fcall fcall_ro flushall flushdb function geoadd geodist geohash geopos
  georadius georadius_ro georadiusbymember georadiusbymember_ro geosearch geosearchstore get getbit
  getdel getex getrange getset hdel hello hexists hexpire hexpireat hexpiretime hget hgetall hgetdel
  hgetex hincrby hincrbyfloat hkeys hlen hmget hmset hotkeys hpersist hpexpire hpexpireat
  hpexpiretime hpttl hrandfield hscan hset hsetex hsetnx hstrlen httl hvals incr incrby incrbyfloat
  increx info keys lastsave latency lcs lindex linsert llen lmove lmpop lolwut lpop lpos lpush
  lpushx lrange lrem lset ltrim memory mget migrate module monitor move mset msetex msetnx multi
  object persist pexpire pexpireat pexpiretime pfadd pfcount pfdebug pfmerge pfselftest ping psetex
  psubscribe psync pttl publish pubsub punsubscribe quit randomkey readonly readwrite rename
  renamenx replconf replicaof reset restore restore-asking role rpop rpoplpush rpush rpushx sadd
  save scan scard script sdiff sdiffstore select sentinel set setbit setex setnx setrange shutdown
  sinter sintercard sinterstore sismember slaveof slowlog smembers smismember smove sort sort_ro
  spop spublish srandmember srem sscan ssubscribe stralgo strlen subscribe substr sunion sunionstore
  sunsubscribe swapdb sync time touch trimslots ttl type unlink unsubscribe unwatch vadd vcard vdim
  vemb vgetattr vinfo vismember vlinks vrandmember vrange vrem vsetattr vsim wait waitaof watch xack
  xackdel xadd xautoclaim xcfgset xclaim xdel xdelex xgroup xidmprecord xinfo xlen xnack xpending
  xrange xread xreadgroup xrevrange xsetid xtrim zadd zcard zcount zdiff zdiffstore zincrby zinter
  zintercard zinterstore zlexcount zmpop zmscore zpopmax zpopmin zrandmember zrange zrangebylex
  zrangebyscore zrangestore zrank zrem zremrangebylex zremrangebyrank zremrangebyscore zrevrange
  zrevrangebylex zrevrangebyscore zrevrank zscan zscore zunion zunionstore
`.trim().split(/\s+/),
);

/** The modules of Redis and Valkey, by prefix. Any dotted word would let `example.com` pass. */
const MODULE_COMMAND = /^(?:bf|cf|cms|ft|json|tdigest|topk|ts)\.[a-z_]{3,24}$/i;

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

/** Whether `word` names a command of Redis, or of one of its modules, such as `JSON.SET`. */
export function isCommandName(word: string): boolean {
  return NAMES.has(word.toLowerCase()) || MODULE_COMMAND.test(word);
}
