-- The ledger's contract. ARGV holds operations, each a name and its arguments, and the reply has a list of strings for
-- each that answers. An absent owner, lifetime or expiry is empty. Other optional text is empty, or has "=" before it.
--
--   record:RESOURCE:KIND:ID   MessagePack: owner, replica, data, lifetime, position. It expires by itself.
--   tasks:RESOURCE:OWNER      A sorted set in byte order, with two members for a task: one that starts with ALL, and one
--                             that starts with its context's tag. Each goes on with the task's position and ID.
--   expiry:RESOURCE:OWNER     The second of those members, scored by expiry, so that both can be swept.
--   quota:RESOURCE:CALLER     The requests taken in this window.
--   position                  The last position given to a task.

local PREFIX, ALL = 'agentwicket:1:', '*'
local TAG_BYTES, POSITION_BYTES = 20, 12
local PAGE = 500
local DONE, MISSING, OVER = { 'done' }, { 'missing' }, { 'over' }
local GIVE_WAY = {}

local call = redis.call
local resource, owner, clock

local function now()
  if not clock then
    local time = call('TIME')
    clock = time[1] * 1000 + math.floor(time[2] / 1000)
  end
  return clock
end

local function digits(number)
  return string.format('%d', number)
end

local function record_key(kind, id)
  return PREFIX .. 'record:' .. resource .. ':' .. kind .. ':' .. id
end

local function owner_key(name, whose)
  return PREFIX .. name .. ':' .. resource .. ':' .. whose
end

local function read(kind, id)
  local packed = call('GET', record_key(kind, id))
  if packed then
    local record = { kind = kind, id = id }
    record.owner, record.replica, record.data, record.lifetime, record.position = cmsgpack.unpack(packed)
    return record
  end
end

local function stored_expiry(record)
  local expiry = call('PEXPIRETIME', record_key(record.kind, record.id))
  return expiry > 0 and expiry or math.huge
end

local function new_expiry(lifetime)
  return lifetime == '' and math.huge or now() + math.abs(tonumber(lifetime)) * 1000
end

-- Listings

local function tag(context)
  return redis.sha1hex(context):sub(1, TAG_BYTES)
end

local function member_of(task)
  return tag(task.data) .. task.position .. task.id
end

local function unlist(whose, member)
  call('ZREM', owner_key('tasks', whose), member, ALL .. member:sub(TAG_BYTES + 1))
  call('ZREM', owner_key('expiry', whose), member)
end

-- Says whether it stopped at `most`.
local function sweep(most)
  local expired = call('ZRANGE', owner_key('expiry', owner), '-inf', '(' .. digits(now()), 'BYSCORE', 'LIMIT', 0, most)
  for _, member in ipairs(expired) do
    unlist(owner, member)
  end
  return #expired == most
end

local function enlist(task, expiry)
  local tasks, expiries, member = owner_key('tasks', owner), owner_key('expiry', owner), member_of(task)
  call('ZADD', tasks, 0, member, 0, ALL .. task.position .. task.id)
  call('ZADD', expiries, expiry == math.huge and 'inf' or digits(expiry), member)
  sweep(8)
  -- A listing lasts as long as its last task.
  local last = call('ZRANGE', expiries, -1, -1, 'WITHSCORES')[2]
  for _, key in ipairs({ tasks, expiries }) do
    if last == 'inf' then
      call('PERSIST', key)
    elseif last then
      call('PEXPIREAT', key, digits(tonumber(last) + 1))
    end
  end
end

-- The task that a member stands for, unless it has expired or been made anew.
local function listed(member, head)
  local task = read('task', member:sub(#head + POSITION_BYTES + 1))
  if task and task.owner == owner and task.position == member:sub(#head + 1, #head + POSITION_BYTES) then
    return task
  end
end

-- Records

local function remove(record)
  call('DEL', record_key(record.kind, record.id))
  if record.kind == 'task' then
    unlist(record.owner, member_of(record))
  end
end

local function found(record)
  return { 'found', record.replica, record.data }
end

local function touch(record)
  if record.owner ~= owner then
    return { 'foreign', record.replica }
  end
  local seconds = tonumber(record.lifetime) or 0
  if seconds > 0 and new_expiry(record.lifetime) - stored_expiry(record) >= seconds * 10 then
    local expiry = new_expiry(record.lifetime)
    call('PEXPIREAT', record_key(record.kind, record.id), digits(expiry))
    if record.kind == 'task' then
      enlist(record, expiry)
    end
  end
  return found(record)
end

local function put(old, kind, id, replica, data, lifetime, expiry)
  local new = { kind = kind, id = id, data = data, position = '' }
  if old then
    if old.owner ~= owner and old.owner ~= '' then
      return { 'foreign', old.replica }
    end
    new.data = data == '' and old.data or data
    new.position = old.owner == owner and old.position or ''
    if old.owner ~= owner or old.data ~= new.data then
      remove(old)
    end
  end
  if kind == 'task' and new.position == '' then
    new.position = string.format('%012x', call('INCR', PREFIX .. 'position'))
  end
  local packed = cmsgpack.pack(owner, replica, new.data, lifetime, new.position)
  if expiry == math.huge then
    call('SET', record_key(kind, id), packed)
  else
    call('SET', record_key(kind, id), packed, 'PXAT', digits(math.max(expiry, 1)))
  end
  if kind == 'task' then
    enlist(new, expiry)
  end
  return DONE
end

local function describe(reply, record)
  local expiry = stored_expiry(record)
  expiry = expiry == math.huge and '' or digits(expiry)
  local fields = { resource, record.kind, record.id, record.owner, record.replica, record.data, record.lifetime, expiry }
  for _, field in ipairs(fields) do
    reply[#reply + 1] = field
  end
end

-- Operations, each with its number of arguments

local operations = {}

operations.scope = { 2, function(new_resource, new_owner)
  resource, owner = new_resource, new_owner
end }

operations.sweep = { 0, function()
  return sweep(PAGE) and GIVE_WAY or nil
end }

operations.count = { 3, function(caller, limit, window_ms)
  local key = owner_key('quota', caller)
  if tonumber(call('GET', key) or 0) >= tonumber(limit) then
    return OVER
  end
  if call('INCR', key) == 1 then
    call('PEXPIRE', key, window_ms)
  end
  return DONE
end }

-- The key never exists, so this writes nothing, but a server that takes no writes refuses it.
operations.room = { 0, function()
  local reply = redis.pcall('SET', PREFIX .. 'room', '', 'XX')
  if type(reply) == 'table' and reply.err then
    return reply.err:find('^OOM') and { 'full' } or error(reply)
  end
  return DONE
end }

operations.lookup = { 2, function(kind, id)
  local record = read(kind, id)
  return record and touch(record) or MISSING
end }

operations.claim = { 5, function(kind, id, replica, data, lifetime)
  local record = read(kind, id)
  return record and touch(record) or put(nil, kind, id, replica, data, lifetime, new_expiry(lifetime))
end }

operations.record = { 5, function(kind, id, replica, data, lifetime)
  return put(read(kind, id), kind, id, replica, data, lifetime, new_expiry(lifetime))
end }

operations.forget = { 2, function(kind, id)
  local record = read(kind, id)
  if record and record.owner == owner then
    remove(record)
  end
  return DONE
end }

operations.list = { 3, function(context, after, limit)
  local key, head = owner_key('tasks', owner), context == '' and ALL or tag(context)
  -- Positions are hexadecimal, so "g" comes after them all.
  local first, below = '[' .. head, '(' .. head .. 'g'
  local reply = { 'tasks', digits(call('ZLEXCOUNT', key, first, below)) }
  if after ~= '' then
    local task = read('task', after:sub(2))
    if not task or task.owner ~= owner then
      return MISSING
    end
    below = '(' .. head .. task.position
  end
  local wanted = tonumber(limit)
  while wanted > 0 do
    local members = call('ZRANGE', key, below, first, 'BYLEX', 'REV', 'LIMIT', 0, wanted)
    if #members == 0 then
      break
    end
    for _, member in ipairs(members) do
      local task = listed(member, head)
      if task then
        reply[#reply + 1] = task.id
        reply[#reply + 1] = task.replica
        wanted = wanted - 1
      end
      below = '(' .. member
    end
  end
  return reply
end }

operations.import = { 7, function(kind, id, replica, data, lifetime, expiry, fallback)
  local old = read(kind, id)
  expiry = tonumber(expiry) or math.huge
  if old and old.owner == owner and (fallback ~= '' or stored_expiry(old) > expiry) then
    return found(old)
  end
  return put(old, kind, id, old and replica == '' and old.replica or replica, data, lifetime, expiry)
end }

-- The records with one ID, or else all but tasks.
operations.scan_records = { 2, function(cursor, wanted)
  local ending = wanted == '' and '' or ':' .. wanted:sub(2):gsub('[%*%?%[%]\\]', '\\%0')
  local page = call('SCAN', cursor, 'MATCH', PREFIX .. 'record:*' .. ending, 'COUNT', PAGE)
  local reply = { page[1] }
  for _, key in ipairs(page[2]) do
    local kind, id
    resource, kind, id = key:match('^record:([^:]*):([^:]*):(.*)$', #PREFIX + 1)
    local record = (wanted == '=' .. id or wanted == '' and kind ~= 'task') and read(kind, id)
    if record then
      describe(reply, record)
    end
  end
  return reply
end }

operations.scan_listings = { 1, function(cursor)
  local page = call('SCAN', cursor, 'MATCH', PREFIX .. 'tasks:*', 'COUNT', PAGE)
  table.insert(page[2], 1, page[1])
  return page[2]
end }

operations.read_listing = { 2, function(key, after)
  resource, owner = key:match('^tasks:([^:]*):(.*)$', #PREFIX + 1)
  local members = call('ZRANGE', key, '(' .. (after == '' and ALL or after), '(' .. ALL .. 'g', 'BYLEX', 'LIMIT', 0, PAGE)
  local reply = { members[PAGE] or '' }
  for _, member in ipairs(members) do
    local task = listed(member, ALL)
    if task then
      describe(reply, task)
    end
  end
  return reply
end }

local replies, index = {}, 1
while index <= #ARGV do
  local count, operation = unpack(operations[ARGV[index]])
  local reply = operation(unpack(ARGV, index + 1, index + count))
  if reply == GIVE_WAY then
    return false
  end
  replies[#replies + 1] = reply
  if reply == OVER then
    break
  end
  index = index + count + 1
end
return replies
