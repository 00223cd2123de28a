-- Returns a tenant's versions, creating missing ones.
-- Keys: the tenant-wide version, a named version.
return each(function(k)
  local wide, named = peek(KEYS[k]), peek(KEYS[k + 1])
  -- Another server may have lost invalidations, so none of its entries count.
  local here = identity()
  if not number(wide) or (here ~= '' and string.sub(wide, 17) ~= '@' .. here) then
    wide = advance(KEYS[k], wide, '@' .. here, keep)
  end
  if not number(named) then
    named = advance(KEYS[k + 1], named, '', keep)
  end
  -- Being writes, these also fail on a replica, which so hands out no hints.
  redis.call('PEXPIRE', KEYS[k], keep, 'GT')
  redis.call('PEXPIRE', KEYS[k + 1], keep, 'GT')
  return {wide, named, digits(now())}
end)
