-- A version is 16 digits of the server's clock, so none is used twice, even
-- after its key was evicted. The tenant-wide one ends in its server's identity.

local function number(value)
  return value and tonumber(string.match(value, '^%d%d%d%d%d%d%d%d%d%d%d%d%d%d%d%d') or '')
end

-- Returns a version never used before, to follow old, which may be missing.
local function after(old)
  return digits(math.max(now(), (number(old) or 0) + 1))
end
