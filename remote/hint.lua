-- Returns a tenant's versions, creating missing ones.
-- Keys: the tenant-wide version, a named version.
readAll()
return each(function(k)
  local wide, named = KEYS[k], KEYS[k + 1]
  -- Another server may have lost invalidations, so none of its entries count.
  local here = identity()
  if not number(held[wide]) or (here ~= '' and string.sub(held[wide], 17) ~= '@' .. here) then
    set(wide, after(held[wide]) .. '@' .. here, 'PX', keep)
  end
  if not number(held[named]) then
    set(named, after(held[named]), 'PX', keep)
  end
  -- Being writes, these also fail on a replica, which so hands out no hints.
  redis.call('PEXPIRE', wide, keep, 'GT')
  redis.call('PEXPIRE', named, keep, 'GT')
  return {held[wide], held[named], digits(now())}
end)
