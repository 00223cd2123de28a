-- Acts on claims that are still in place. An invalidation deletes the claim
-- with the entry, so a load that began before it stores nothing.
-- Keys: entries. Arguments, for each: the claim's token, a time in
-- milliseconds, and the entry to store or "extend", "release" or "delete".
return each(function(k, last, a)
  for i = k, last do
    local key, token, life, what = KEYS[i], ARGV[a], ARGV[a + 1], ARGV[a + 2]
    a = a + 3
    local held = peek(key)
    if held and string.sub(held, 1, 65) == token then
      if what == 'extend' then
        redis.call('SET', key, token .. digits(now() + life * 1000) .. string.sub(held, 82), 'KEEPTTL')
        redis.call('PEXPIRE', key, life, 'GT')
      elseif what == 'release' and #held > 81 then
        redis.call('SET', key, string.sub(held, 82), 'KEEPTTL')
      elseif what == 'release' or what == 'delete' then
        redis.call('DEL', key)
      else
        redis.call('SET', key, what, 'PX', life)
      end
    end
  end
  return 1
end)
