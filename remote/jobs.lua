-- One run of a script serves many callers. After ARGV[1], each job gives its
-- number of keys, its number of arguments, and those arguments.

-- How long a tenant's version and tag keys are kept, in milliseconds.
local keep = ARGV[1]

-- Calls handle(first key, last key, first argument, last argument) for each
-- job, and returns their replies.
local function each(handle)
  local replies, k, a = {}, 1, 2
  while a <= #ARGV do
    local keys, args = tonumber(ARGV[a]), tonumber(ARGV[a + 1])
    replies[#replies + 1] = handle(k, k + keys - 1, a + 2, a + 1 + args)
    k, a = k + keys, a + 2 + args
  end
  return replies
end
