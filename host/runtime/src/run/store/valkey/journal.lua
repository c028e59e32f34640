-- Each series is a sorted set, scored by position. A member is "ADDED_MS:POSITION:" and then the batch's bytes.

local call = redis.call

if ARGV[1] == 'read' then
  local below, count = '(' .. ARGV[2], ARGV[3]
  local top = call('ZRANGE', KEYS[1], below, '-inf', 'BYSCORE', 'REV', 'LIMIT', 0, 1, 'WITHSCORES')[2]
  local batches = {}
  if top then
    for index, member in ipairs(call('ZRANGE', KEYS[1], top, string.format('(%d', top - count), 'BYSCORE', 'REV')) do
      local added_ms, position, start = string.match(member, '^(%d+):(%d+):()')
      batches[index] = { position, added_ms, string.sub(member, start) }
    end
  end
  return batches
end

if ARGV[1] == 'scan' then
  return call('SCAN', ARGV[2], 'MATCH', ARGV[3] .. '*', 'COUNT', 1000)
end

if ARGV[1] == 'rewrite' then
  local added_ms, position, old, new = unpack(ARGV, 2, 5)
  local start = added_ms .. ':' .. position .. ':'
  if not call('ZSCORE', KEYS[1], start .. old) then
    return 0
  end
  -- In this order the set is never empty, which would end its expiry.
  call('ZADD', KEYS[1], position, start .. new)
  return call('ZREM', KEYS[1], start .. old)
end

local now_ms = ARGV[2]
for index, key in ipairs(KEYS) do
  local count, keep, lifetime_ms, bytes = unpack(ARGV, 4 * index - 1, 4 * index + 2)
  local position = (call('ZRANGE', key, -1, -1, 'WITHSCORES')[2] or 0) + count
  call('ZADD', key, position, string.format('%d:%d:', now_ms, position) .. bytes)
  call('ZREMRANGEBYSCORE', key, '-inf', position - keep)
  while string.match(call('ZRANGE', key, 0, 0)[1], '^%d+') + lifetime_ms <= tonumber(now_ms) do
    call('ZREMRANGEBYRANK', key, 0, 0)
  end
  call('PEXPIRE', key, lifetime_ms)
end
