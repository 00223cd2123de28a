-- Claims the right to fill entries, and returns what each key then holds.
-- Keys: the tenant-wide version, the named version, the tags if the table has
-- any, the entries.
-- Arguments: the two versions expected, the claim's life in milliseconds, the
-- mode, a nonce, and for each entry the head of one that may be replaced.
-- The mode has "t" for a tagged table, and "k" to keep a replaced entry
-- readable behind the claim. entry.go describes the bytes.

local versions = {}
local function current(key)
  versions[key] = versions[key] or peek(key)
  return versions[key]
end

local minted
local deadlines = {}

local function take(key, claim, life, replaceable, keepEntry)
  local ok, held = pcall(redis.call, 'SET', key, claim, 'NX', 'GET', 'PX', life)
  if ok and not held then
    return claim
  end
  local entry = ''
  if ok and type(held) == 'string' then
    entry = held
    if string.sub(held, 1, 1) == 'C' then
      local sameWide = string.sub(held, 1, 17) == string.sub(claim, 1, 17)
      if sameWide and (tonumber(string.sub(held, 66, 81)) or 0) > now() then
        return held
      end
      entry = string.sub(held, 82)
    end
    if entry ~= '' and string.sub(entry, 1, 10) ~= replaceable then
      return entry
    end
  end
  if keepEntry and entry ~= '' then
    redis.call('SET', key, claim .. entry, 'KEEPTTL')
    redis.call('PEXPIRE', key, life, 'GT')
    return claim .. entry
  end
  redis.call('SET', key, claim, 'PX', life)
  return claim
end

return each(function(k, last, a)
  local wide, life, mode = ARGV[a], ARGV[a + 2], ARGV[a + 3]
  if current(KEYS[k]) ~= wide or current(KEYS[k + 1]) ~= ARGV[a + 1] then
    return {}
  end
  local first, id, clock = k + 2, '', '0000000000000000'
  if string.find(mode, 't', 1, true) then
    local i, c = tagClock(KEYS[first])
    first, id, clock = first + 1, digits(i), digits(c)
  end
  -- The time in the token tells a late copy of this request from this one.
  minted = minted or digits(now())
  deadlines[life] = deadlines[life] or digits(now() + life * 1000)
  local claim = 'C' .. string.sub(wide, 1, 16) .. ARGV[a + 4] .. minted .. clock .. deadlines[life]
  local keepEntry = string.find(mode, 'k', 1, true)
  local reply = {minted, id, clock}
  for i = first, last do
    reply[#reply + 1] = take(KEYS[i], claim, life, ARGV[a + 5 + i - first], keepEntry)
  end
  return reply
end)
