-- KEYS: the control record (a hash), the log (a stream), the intents (a sorted
-- set). The record holds the epoch, the position of the last announcement and
-- the leases, so that they vanish together.

local record, log, intents = KEYS[1], KEYS[2], KEYS[3]
local day = 86400000

-- Returns the epoch and the last position, beginning a new epoch if the record
-- is missing or was written on another server. lease is the longest that the
-- caller knows of, which the new epoch may have forgotten.
local function open(node, lease)
  -- A full Redis refuses HSET, unless the script has begun with a write that
  -- needs no memory.
  redis.call('PEXPIRE', record, day)
  local r = redis.call('HMGET', record, 'epoch', 'position', 'server', 'longest')
  local here, longest = identity(), math.max(lease, tonumber(r[4]) or 0)
  if r[1] and r[2] and (here == '' or here == r[3]) then
    return r[1], r[2]
  end
  local born = digits(now())
  redis.call('DEL', record, log)
  redis.call('HSET', record, 'epoch', born .. node, 'position', born, 'server', here,
    'born', born, 'longest', digits(longest))
  redis.call('PEXPIRE', record, day)
  return born .. node, born
end
