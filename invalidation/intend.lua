-- Records intents, and returns each as it is stored: its deadline, then its text.
-- KEYS: the intents. ARGV: the lease; then for each its time limit and its text.
redis.call('PEXPIRE', KEYS[1], 86400000) -- first, for a full Redis
local stored = {}
for i = 2, #ARGV, 2 do
  local intent = digits(now() + ARGV[i]) .. ' ' .. ARGV[i + 1]
  redis.call('ZADD', KEYS[1], digits(now() + ARGV[1]), intent)
  stored[#stored + 1] = intent
end
redis.call('PEXPIRE', KEYS[1], 86400000)
return stored
