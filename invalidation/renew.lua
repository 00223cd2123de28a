-- A node's regular visit. It records the node's lease and intents, and returns
-- the announcements that the node lacks and the intents that are overdue.
-- ARGV: the node; its lease; the longest it knows of; "hold", "release" or
-- "none"; its epoch; its position; its name; its own channel; "1" to return the
-- leases too; how many intents are still open; those; then the finished ones.
local node, lease, mode = ARGV[1], tonumber(ARGV[2]), ARGV[4]
local epoch, position = open(node, tonumber(ARGV[3]))
local sameEpoch = epoch == ARGV[5]

if mode == 'hold' then
  local applied = sameEpoch and ARGV[6] or '0'
  redis.call('HSET', record, 'node:' .. node, digits(now() + lease) .. ' ' .. ARGV[2] .. ' ' .. applied .. ' ' .. ARGV[7])
elseif mode == 'release' then
  -- Not on "none": a late copy of that could arrive after the first "hold".
  redis.call('HDEL', record, 'node:' .. node)
end

local fields, all, live = {}, redis.call('HGETALL', record), 0
for i = 1, #all, 2 do
  local isLease, ends, length = string.sub(all[i], 1, 5) == 'node:', string.match(all[i + 1], '^(%d+) (%d+)')
  if isLease and (tonumber(ends or 0) < now()) then
    redis.call('HDEL', record, all[i])
  else
    live = math.max(live, isLease and tonumber(length) or 0)
    if all[i] ~= 'longest' and (not isLease or ARGV[9] == '1') then
      fields[#fields + 1] = all[i]
      fields[#fields + 1] = all[i + 1]
    end
  end
end

-- The longest lease is that of the live ones. While the record is young, it may
-- also be a forgotten one that the record or this holder knows of.
local r = redis.call('HMGET', record, 'born', 'longest')
local age, longest = now() - (tonumber(r[1]) or 0), live
for _, known in ipairs({tonumber(r[2]) or 0, mode == 'hold' and tonumber(ARGV[3]) or 0}) do
  if known > longest and known > age then
    longest = known
  end
end
if digits(longest) ~= r[2] then
  redis.call('HSET', record, 'longest', digits(longest))
end
fields[#fields + 1] = 'longest'
fields[#fields + 1] = digits(longest)

local missed = {}
if sameEpoch and tonumber(ARGV[6]) < tonumber(position) then
  for i, entry in ipairs(redis.call('XRANGE', log, ARGV[6] .. '-1', '+', 'COUNT', 10000)) do
    missed[i] = entry[2][2]
  end
end

local due, lastOpen = digits(now() + lease), 10 + tonumber(ARGV[10])
for i = 11, #ARGV do
  if i <= lastOpen then
    redis.call('ZADD', intents, due, ARGV[i])
  else
    redis.call('ZREM', intents, ARGV[i])
  end
end
local overdue = {}
if mode ~= 'release' then
  overdue = redis.call('ZRANGEBYSCORE', intents, '-inf', digits(now()), 'LIMIT', 0, 1000)
  for _, intent in ipairs(overdue) do
    redis.call('ZADD', intents, due, intent)
  end
end
redis.call('PEXPIRE', intents, day)

-- A subscription that does not hear this is dead, whatever its socket says.
redis.call('PUBLISH', ARGV[8], 'beat')
return {digits(now()), fields, missed, overdue, identity()}
