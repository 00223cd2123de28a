-- An MGET that no replica or client-side cache can answer.
return redis.call('MGET', unpack(KEYS))
