-- Returns the id and floor of a tenant's tags, then the stamp of each tag asked.
-- Keys: the tags. Arguments: tags.
return each(function(k, _, a, last)
  local id, _, floor = tagState(KEYS[k])
  if not id then
    return {}
  end
  local reply = {digits(id), digits(floor)}
  for i = a, last do
    local stamp = redis.call('ZSCORE', KEYS[k], 't' .. ARGV[i])
    reply[#reply + 1] = stamp and digits(tonumber(stamp)) or ''
  end
  return reply
end)
