-- Acts on claims that are still in place. An invalidation deletes the claim
-- with the entry, so a load that began before it stores nothing.
-- Keys: entries. Arguments, for each: the claim's token, a time in
-- milliseconds, and the entry to store or "extend", "release" or "delete".
readAll()
each(function(k, last, a)
  for i = k, last do
    local key, token, life, what = KEYS[i], ARGV[a], ARGV[a + 1], ARGV[a + 2]
    a = a + 3
    local old = held[key]
    if old and string.sub(old, 1, 65) == token then
      if what == 'extend' then
        set(key, token .. digits(now() + life * 1000) .. string.sub(old, 82), 'KEEPTTL')
        redis.call('PEXPIRE', key, life, 'GT')
      elseif what == 'release' and #old > 81 then
        set(key, string.sub(old, 82), 'KEEPTTL')
      elseif what == 'release' or what == 'delete' then
        delete(key)
      else
        set(key, what, 'PX', life)
      end
    end
  end
end)
return {}
