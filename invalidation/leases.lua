-- Returns the control record and changes nothing. KEYS: the record.
return {digits(now()), redis.call('HGETALL', KEYS[1])}
