-- One run of a script serves many callers. After ARGV[3], each job gives its
-- number of keys, its number of arguments, and those arguments.

-- How long a tenant's version and tag keys are kept and how long a claim lasts,
-- in milliseconds, and 16 random characters.
local keep, lease, nonce = ARGV[1], ARGV[2], ARGV[3]

-- What each key holds, or false; read when first asked for. MGET, unlike GET,
-- does not fail on a key of another type.
local held = setmetatable({}, {__index = function(held, key)
  held[key] = redis.call('MGET', key)[1]
  return held[key]
end})

-- For a script that will ask for every key: one call costs far less than many.
local function readAll()
  local values = redis.call('MGET', unpack(KEYS))
  for i = 1, #KEYS do
    held[KEYS[i]] = values[i]
  end
end

-- Writes go through these, so that later jobs see them.
local function set(key, value, ...)
  held[key] = value
  redis.call('SET', key, value, ...)
end

local function delete(key)
  held[key] = false
  redis.call('DEL', key)
end

-- Calls handle(first key, last key, first argument, last argument) for each
-- job, and returns their replies.
local function each(handle)
  local replies, n, k, a, last = {}, 0, 1, 4, #ARGV
  while a <= last do
    local keys, args = ARGV[a] + 0, ARGV[a + 1] + 0
    n = n + 1
    replies[n] = handle(k, k + keys - 1, a + 2, a + 1 + args)
    k, a = k + keys, a + 2 + args
  end
  return replies
end
