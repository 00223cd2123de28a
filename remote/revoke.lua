-- Carries out an invalidation on a tenant's keys, all of it or none.
-- Keys: the tenant-wide version; versions to advance; versions that the entry
-- keys were built from; entries to delete; the tags, if any are named.
-- Arguments: "1" to advance the tenant-wide version; how many versions to
-- advance; how many to check; their expected values; tags.
return each(function(k, last, a, lastArg)
  -- A full Redis refuses SET, unless the script has begun with a write that
  -- needs no memory.
  redis.call('PEXPIRE', KEYS[k], keep, 'GT')

  local bumps, checks = tonumber(ARGV[a + 1]), tonumber(ARGV[a + 2])
  for i = 1, checks do
    if (peek(KEYS[k + bumps + i]) or '') ~= ARGV[a + 2 + i] then
      return {}
    end
  end

  local wide = peek(KEYS[k])
  if ARGV[a] == '1' or not number(wide) then
    advance(KEYS[k], wide, string.sub(wide or '', 17), keep)
  else
    -- WAIT covers only what precedes its connection's last write.
    redis.call('SET', KEYS[k], wide, 'KEEPTTL')
  end
  for i = k + 1, k + bumps do
    advance(KEYS[i], peek(KEYS[i]), '', keep)
  end
  if a + 3 + checks <= lastArg then
    stampTags(KEYS[last], a + 3 + checks, lastArg)
    last = last - 1
  end
  for i = k + bumps + checks + 1, last do
    redis.call('DEL', KEYS[i])
  end
  return {'done'}
end)
