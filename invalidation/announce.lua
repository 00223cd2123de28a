-- Logs and publishes an announcement, and returns the record with its leases.
-- ARGV: the node, its lease, the channel, the changes.
local node, lease, changes = ARGV[1], tonumber(ARGV[2]), ARGV[4]
local epoch, previous = open(node, lease)

-- Positions come from the clock, so that none is used twice even on a server
-- that lost writes unnoticed. Each announcement names the one before it.
local position = digits(math.max(now(), tonumber(previous) + 1))
local message = epoch .. ' ' .. previous .. ' ' .. position .. ' ' .. node .. '\n' .. changes
redis.call('HSET', record, 'position', position)
redis.call('XADD', log, 'MINID', '~', digits(now() - 8 * lease), position .. '-0', 'm', message)
redis.call('PEXPIRE', log, day)
redis.call('PUBLISH', ARGV[3], message)
return {digits(now()), redis.call('HGETALL', record), previous}
