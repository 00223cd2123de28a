-- Helpers that every script starts with.

-- Lua would round a time in microseconds to 14 digits.
local function digits(n)
  return string.format('%016.0f', n)
end

local time
-- The server's clock in microseconds, read once for the whole script.
local function now()
  if not time then
    local t = redis.call('TIME')
    time = t[1] * 1000000 + t[2]
  end
  return time
end

local server
-- Changes whenever this server may have lost writes: on a restart, a promotion
-- or a full resync. Empty where INFO is hidden.
local function identity()
  if not server then
    server = ''
    local ok, info = pcall(redis.call, 'INFO', 'server', 'replication')
    if ok and type(info) == 'string' then
      for _, field in ipairs({'run_id:', 'master_replid:'}) do
        local _, last = string.find(info, field, 1, true)
        if last then
          server = server .. string.sub(info, last + 1, last + 10)
        end
      end
    end
  end
  return server
end
