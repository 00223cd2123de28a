-- Uses what a renewal does not, so that a missing ACL right shows at start-up.
-- KEYS: a key of no other use.
redis.call('DEL', KEYS[1])
redis.call('XADD', KEYS[1], '1-0', 'm', '')
redis.call('PEXPIRE', KEYS[1], 1000)
redis.call('XRANGE', KEYS[1], '-', '+')
redis.call('DEL', KEYS[1])
redis.call('ZADD', KEYS[1], 1, '')
redis.call('PEXPIRE', KEYS[1], 1000)
redis.call('ZREM', KEYS[1], '')
redis.call('HSET', KEYS[1], 'f', '')
redis.call('PEXPIRE', KEYS[1], 1000)
redis.call('HDEL', KEYS[1], 'f')
return {}
