-- A version is 16 digits of the server's clock, so none is used twice, even
-- after its key was evicted. The tenant-wide one ends in its server's identity.

local function number(value)
  return value and tonumber(string.match(value, '^%d%d%d%d%d%d%d%d%d%d%d%d%d%d%d%d') or '')
end

-- Replaces the version old, which may be missing, by one never used before.
local function advance(key, old, suffix, keep)
  local value = digits(math.max(now(), (number(old) or 0) + 1)) .. suffix
  redis.call('SET', key, value, 'PX', keep)
  return value
end

-- MGET, unlike GET, does not fail on a key of another type.
local function peek(key)
  return redis.call('MGET', key)[1]
end
