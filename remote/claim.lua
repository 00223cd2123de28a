-- Claims the right to fill entries. Returns a value for each key: the id and
-- the clock of the tags, or zeros, for the first ones, and then what each entry's
-- key holds. entry.go describes the bytes.
-- Keys: the tenant-wide version, the named version, the tags if the table has
-- any, the entries.
-- Arguments: the two versions expected, joined; for each entry the head of one
-- that may be replaced, followed by "k" to keep that readable behind the claim.

-- The time in the token tells a late copy of this request from this one.
local minted, deadline = digits(now()), digits(now() + lease * 1000)
local untagged = nonce .. minted .. '0000000000000000' .. deadline

local function take(key, claim, replaceable)
  local entry = held[key]
  if entry then
    if string.sub(entry, 1, 1) == 'C' then
      local sameWide = string.sub(entry, 1, 17) == string.sub(claim, 1, 17)
      if sameWide and (tonumber(string.sub(entry, 66, 81)) or 0) > now() then
        return entry
      end
      entry = string.sub(entry, 82)
    end
    local head = string.sub(entry, 1, 10)
    if entry ~= '' and replaceable == head .. 'k' then
      set(key, claim .. entry, 'KEEPTTL')
      redis.call('PEXPIRE', key, lease, 'GT')
      return held[key]
    elseif entry ~= '' and replaceable ~= head then
      return entry
    end
  end
  set(key, claim, 'PX', lease)
  return claim
end

readAll()
return each(function(k, last, a, lastArg)
  local wide, named = held[KEYS[k]], held[KEYS[k + 1]]
  if not (wide and named) or wide .. named ~= ARGV[a] then
    return {}
  end
  local first, reply, ending = last - (lastArg - a) + 1, {0, 0, 0}, untagged
  if first > k + 2 then
    local id, clock = tagClock(KEYS[k + 2])
    reply[1], reply[2], ending = digits(id), digits(clock), nonce .. minted .. digits(clock) .. deadline
  end
  local claim = 'C' .. string.sub(wide, 1, 16) .. ending
  for i = first, last do
    reply[i - k + 1] = take(KEYS[i], claim, ARGV[a + 1 + i - first])
  end
  return reply
end)
