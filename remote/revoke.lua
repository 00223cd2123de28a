-- Carries out an invalidation on a tenant's keys, all of it or none. Returns
-- "done", or else "other" and the versions that it found.
-- Keys: the tenant-wide version; versions to advance; versions that the entry
-- keys were built from; the tags, if any are named; entries to delete.
-- Arguments: "1" to advance the tenant-wide version; how many versions to
-- advance; how many to check; their expected values; tags.

-- A full Redis refuses SET, unless the script has begun with a write that
-- needs no memory.
redis.call('PEXPIRE', KEYS[1], keep, 'GT')

local written = false
return each(function(k, last, a, lastArg)
  local bumps, checks = tonumber(ARGV[a + 1]), tonumber(ARGV[a + 2])
  local found, agreed = {'other'}, true
  for i = 1, checks do
    found[i + 1] = held[KEYS[k + bumps + i]] or ''
    agreed = agreed and found[i + 1] == ARGV[a + 2 + i]
  end
  if not agreed then
    return found
  end

  local wide = held[KEYS[k]]
  if ARGV[a] == '1' or not number(wide) then
    set(KEYS[k], after(wide) .. string.sub(wide or '', 17), 'PX', keep)
  elseif not written then
    -- WAIT covers only what precedes its connection's last write.
    set(KEYS[k], wide, 'KEEPTTL')
  end
  written = true
  for i = k + 1, k + bumps do
    set(KEYS[i], after(held[KEYS[i]]), 'PX', keep)
  end
  local first = k + bumps + checks + 1
  if a + 3 + checks <= lastArg then
    stampTags(KEYS[first], a + 3 + checks, lastArg)
    first = first + 1
  end
  for i = first, last do
    delete(KEYS[i])
  end
  return {'done'}
end)
