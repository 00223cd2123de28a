-- Uses each command of the other scripts once, and leaves nothing behind.
-- KEYS: a string and a sorted set.
redis.call('DEL', KEYS[1], KEYS[2])
redis.call('SET', KEYS[1], '', 'PX', 1000)
redis.call('MGET', KEYS[1])
redis.call('ZADD', KEYS[2], 1, 't')
redis.call('PEXPIRE', KEYS[2], 1000)
redis.call('PEXPIRE', KEYS[2], 1000, 'GT')
redis.call('ZMSCORE', KEYS[2], 't')
redis.call('ZSCORE', KEYS[2], 't')
redis.call('ZCARD', KEYS[2])
redis.call('ZRANGE', KEYS[2], 0, 0)
redis.call('ZREMRANGEBYRANK', KEYS[2], 0, 0)
redis.call('DEL', KEYS[1], KEYS[2])
return {}
