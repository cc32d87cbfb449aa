-- Everything that pillard does in Valkey. Each call runs one of the `operations`, atomically, for store.rs.
--
-- The hash `state` holds the data. The sorted set `log` scores each `minion:`, `hooks:`, `cache:` and `seen:` field
-- with the number of its last change, so that a replica can ask for the changes after the last one that it saw. The
-- field `era` names the epoch, which begins anew whenever data may have been lost.
-- docs/design/architecture.md lists all the fields.
local state, log = KEYS[1], KEYS[2]
local operation = ARGV[1]
-- A random id from the caller, which is used only if this call begins an epoch.
local new_epoch = ARGV[2]

local KEPT_REPORTS = 4
local KEPT_HOOKS = 16
local PAGE_SIZE = 1000
local DIGEST_PATTERN = string.rep('%x', 64)

local function get(field)
  return redis.call('HGET', state, field)
end

local server_info = redis.call('INFO', 'server', 'replication')

local function info(name)
  return string.match(server_info, '\n' .. name .. ':(%w+)')
end

-- Drops all the data, since some of it may be missing or outdated.
local function begin_epoch()
  redis.call('UNLINK', state, log)
  redis.call('HSET', state, 'era', new_epoch, 'count', 0, 'server', info('run_id'))
  -- Valkey has no empty sorted sets. This member makes the key exist, so that its absence means a loss.
  redis.call('ZADD', log, 0, 'era')
end

-- Sets a field and logs the change, so that the replicas see it.
local function change(field, value)
  redis.call('HSET', state, field, value)
  redis.call('ZADD', log, redis.call('HINCRBY', state, 'count', 1), field)
end

local function report_field(id, digest)
  return 'report:' .. digest .. ':' .. id
end

-- Sets the minion's list of digests to `newest`, which may be empty, followed by at most `kept` of its earlier ones.
-- The bodies of the others are deleted.
local function set_reports(id, newest, kept)
  local digests = newest
  for digest in string.gmatch(get('minion:' .. id) or '', DIGEST_PATTERN) do
    if digest ~= newest and kept > 0 then
      digests = digests .. digest
      kept = kept - 1
    elseif digest ~= newest then
      redis.call('HDEL', state, report_field(id, digest))
    end
  end
  if digests == '' then
    redis.call('HDEL', state, 'owner:' .. id, 'seen:' .. id)
    redis.call('ZREM', log, 'seen:' .. id)
  end
  change('minion:' .. id, digests)
end

-- Drops the minion's reports if they belong to another owner. Returns the owner to store, in which an unknown key is
-- filled in from the stored owner if that is the same machine. `History::with_owner` does the same in Rust.
local function change_owner(id, owner)
  local stored = { string.match(get('owner:' .. id) or ':', '(%x*):(%x*)') }
  local known = { string.match(owner, '(%x*):(%x*)') }
  for at = 1, 2 do
    if known[at] == '' then
      known[at] = stored[at]
    elseif stored[at] ~= '' and stored[at] ~= known[at] then
      set_reports(id, '', 0)
      return owner
    end
  end
  return table.concat(known, ':')
end

local function add_report(id, digest, body)
  redis.call('HSET', state, report_field(id, digest), body)
  set_reports(id, digest, KEPT_REPORTS - 1)
end

-- Refuses a write whose sender has already timed out, since it could undo a later one.
local function check_deadline(milliseconds)
  local now = redis.call('TIME')
  if now[1] * 1000 + now[2] / 1000 > tonumber(milliseconds) then
    error('the write came too late')
  end
end

-- Begins a new epoch if this is another run of Valkey that may lack the last writes, as after a restart from a
-- snapshot or a failover. Only a server that has restarted from its own append-only file has them all.
local function check_server()
  if get('server') == info('run_id') then
    return
  elseif redis.call('INFO', 'persistence'):match('aof_enabled:1') and info('master_replid2'):match('^0+$') then
    redis.call('HSET', state, 'server', info('run_id'))
  else
    begin_epoch()
  end
end

local operations = {}

-- Returns a page of the changes after number `seen`, or from the start if `epoch` is not the current one. A pillard
-- server passes its `salt_version`, and gets that of the one which started last. A CLI command passes none.
function operations.changes(epoch, seen, salt_version)
  -- The caller has seen changes that Valkey no longer has, so data was lost.
  if epoch == get('era') and tonumber(seen) > tonumber(get('count')) then
    begin_epoch()
  end
  if salt_version ~= '' and (epoch == '' or not get('salt_version')) then
    -- A full Valkey refuses this write, which is no reason to refuse reads.
    redis.pcall('HSET', state, 'salt_version', salt_version)
  end
  if epoch ~= get('era') then
    seen = '0'
  end
  local changed = {}
  local page = redis.call('ZRANGEBYSCORE', log, '(' .. seen, '+inf', 'WITHSCORES', 'LIMIT', 0, PAGE_SIZE)
  for at = 1, #page, 2 do
    local id = string.match(page[at], '^minion:(.*)')
    changed[#changed + 1] = { page[at], get(page[at]), id and get('owner:' .. id) or '' }
    seen = page[at + 1]
  end
  return { get('era'), seen, #changed == PAGE_SIZE and 1 or 0, changed, get('salt_version') or '' }
end

function operations.report(deadline, id, owner, digest, body)
  check_deadline(deadline)
  redis.call('HSET', state, 'owner:' .. id, change_owner(id, owner))
  add_report(id, digest, body)
end

function operations.set_owner(id, stored, owner)
  if (get('owner:' .. id) or ':') ~= stored then
    return
  end
  owner = change_owner(id, owner)
  local digests = get('minion:' .. id) or ''
  if digests ~= '' then
    redis.call('HSET', state, 'owner:' .. id, owner)
    change('minion:' .. id, digests)
  end
end

function operations.forget(deadline, id)
  check_deadline(deadline)
  set_reports(id, '', 0)
end

-- Adds a minion unless it has an entry already. The other arguments are pairs of a digest and a body, oldest first.
-- Without any, the minion's reports are marked as lost.
function operations.reseed(id, owner, ...)
  local reports = { ... }
  if not get('minion:' .. id) then
    change('minion:' .. id, 'lost')
    redis.call('HSET', state, 'owner:' .. id, owner)
    for at = 1, #reports, 2 do
      add_report(id, reports[at], reports[at + 1])
    end
  end
end

-- Returns the body of that report, or of the latest if newer ones have pushed it out.
function operations.load(id, digest)
  local latest = string.match(get('minion:' .. id) or '', DIGEST_PATTERN) or ''
  return get(report_field(id, digest)) or get(report_field(id, latest))
end

-- Stores what a master has sent of its cache. The other arguments are pairs of a field and its text.
function operations.cache(deadline, ...)
  check_deadline(deadline)
  local entries = { ... }
  for at = 1, #entries, 2 do
    change('cache:' .. entries[at], entries[at + 1])
  end
end

-- Stores the sightings that are newer than the stored ones. The arguments are pairs of an id and a sighting as JSON.
function operations.seen(...)
  local entries = { ... }
  for at = 1, #entries, 2 do
    local field = 'seen:' .. entries[at]
    local new = cjson.decode(entries[at + 1])
    local old = cjson.decode(get(field) or '{"version":0,"last_seen":0}')
    if new.version > old.version or new.version == old.version and new.last_seen > old.last_seen then
      -- A full Valkey refuses this write, which is no reason to refuse reads.
      pcall(change, field, entries[at + 1])
    end
  end
end

function operations.hook(repository, line)
  local lines = {}
  for earlier in string.gmatch(get('hooks:' .. repository) or '', '[^\n]+') do
    lines[#lines + 1] = earlier
  end
  lines[#lines + 1] = line
  -- When Valkey is out of memory, it still lets a script write once that has deleted something. A hook must get
  -- through, so the field is deleted first.
  redis.call('HDEL', state, 'hooks:' .. repository)
  change('hooks:' .. repository, table.concat(lines, '\n', math.max(1, #lines - KEPT_HOOKS + 1)))
end

-- A failover leaves connections open, so each call checks that it has reached the primary. A demoted server goes on
-- answering reads, with old data once it has lost its link to the new primary.
if info('role') ~= 'master' then
  return redis.error_reply('READONLY this server is a replica, and pillard needs the primary')
end
if redis.call('EXISTS', state, log) < 2 then
  begin_epoch()
end
check_server()
return operations[operation](unpack(ARGV, 3))
