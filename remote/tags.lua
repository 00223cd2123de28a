-- A tenant's tags are one sorted set, so that its parts vanish together. Member
-- "t<tag>" scores the tenant's logical clock at the tag's last invalidation.
-- "id" (new for each set), "clock" and "floor" (the newest stamp pruned) score
-- minus their value, which keeps them clear of pruning.

local maxTags = 10000

-- Returns the set's id, clock and floor, or nothing if there is no set.
local function tagState(key)
  local ok, s = pcall(redis.call, 'ZMSCORE', key, 'id', 'clock', 'floor')
  if ok and type(s) == 'table' and s[1] and s[2] and s[3] then
    return -tonumber(s[1]), -tonumber(s[2]), -tonumber(s[3])
  end
end

-- Returns the id and clock that a load about to begin is judged by.
local function tagClock(key)
  local id, clock = tagState(key)
  if id then
    redis.call('PEXPIRE', key, keep, 'GT')
    return id, clock
  end
  redis.call('DEL', key)
  redis.call('ZADD', key, '-' .. digits(now()), 'id', '-1', 'clock', '-1', 'floor')
  redis.call('PEXPIRE', key, keep)
  return now(), 1
end

-- Stamps the tags ARGV[first..last], and the empty tag that stands for any.
local function stampTags(key, first, last)
  local id, clock = tagState(key)
  if not id then
    return -- with no set, no tagged entry is valid
  end
  clock = digits(clock + 1)
  redis.call('ZADD', key, '-' .. clock, 'clock', clock, 't')
  for i = first, last do
    redis.call('ZADD', key, clock, 't' .. ARGV[i])
  end
  local newestPruned = redis.call('ZCARD', key) - maxTags - 1
  if newestPruned >= 3 then
    local floor = redis.call('ZRANGE', key, newestPruned, newestPruned, 'WITHSCORES')[2]
    redis.call('ZREMRANGEBYRANK', key, 3, newestPruned)
    redis.call('ZADD', key, '-' .. digits(tonumber(floor)), 'floor')
  end
end
