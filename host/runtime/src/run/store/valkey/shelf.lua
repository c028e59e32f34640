-- Published resources. `marks` and `ids` are the two columns of the log, newest first.
local texts, claims, marks, ids = unpack(KEYS)

if ARGV[1] == 'changes' then
  local newest = redis.call('LINDEX', marks, 0) or ''
  local unseen = redis.call('LPOS', marks, ARGV[2])
  if not unseen then
    return { newest, redis.call('HKEYS', texts), 1 }
  end
  return { newest, unseen > 0 and redis.call('LRANGE', ids, 0, unseen - 1) or {}, 0 }
end

-- A write. An empty text stands for no resource. The reply is 0 if done, -1 if stale, or the place of a taken claim.
local mark, id, before, after, log_length, old_count = unpack(ARGV, 2, 7)
local first_new = 8 + tonumber(old_count)

local stored = redis.call('HGET', texts, id) or ''
if stored ~= before then
  -- A write is sent again if its reply was lost.
  return redis.call('LPOS', marks, mark) and 0 or -1
end
for place = first_new, #ARGV do
  if (redis.call('HGET', claims, ARGV[place]) or id) ~= id then
    return place - first_new + 1
  end
end

-- Only a script's first write can be refused for want of memory, so nothing is left half done.
if after == '' then
  redis.call('HDEL', texts, id)
else
  redis.call('HSET', texts, id, after)
end
for place = 8, first_new - 1 do
  redis.call('HDEL', claims, ARGV[place])
end
for place = first_new, #ARGV do
  redis.call('HSET', claims, ARGV[place], id)
end
for key, item in pairs({ [marks] = mark, [ids] = id }) do
  redis.call('LPUSH', key, item)
  redis.call('LTRIM', key, 0, tonumber(log_length) - 1)
end
return 0
