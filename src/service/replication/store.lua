-- All that pillard does in Valkey, one call of this script at a time.
-- docs/architecture.md describes the two keys.
local state, log = KEYS[1], KEYS[2]
local operation, unused_mark = ARGV[1], ARGV[2]
local KEPT_REPORTS, KEPT_HOOKS, PAGE, DIGEST = 4, 16, 1000, string.rep('%x', 64)

local function get(field)
  return redis.call('HGET', state, field)
end

local about_the_server = redis.call('INFO', 'server', 'replication')

local function info(name)
  return string.match(about_the_server, '\n' .. name .. ':(%w+)')
end

-- Drops all that is here, since some of it may be missing or outdated.
local function begin_era()
  redis.call('UNLINK', state, log)
  redis.call('HSET', state, 'era', unused_mark, 'count', 0, 'server', info('run_id'))
  redis.call('ZADD', log, 0, 'era')
end

local function change(field, value)
  redis.call('HSET', state, field, value)
  redis.call('ZADD', log, redis.call('HINCRBY', state, 'count', 1), field)
end

local function report_field(id, digest)
  return 'report:' .. digest .. ':' .. id
end

-- Puts `newest`, a digest or nothing, before at most `kept` others.
local function set_reports(id, newest, kept)
  local digests = newest
  for digest in string.gmatch(get('minion:' .. id) or '', DIGEST) do
    if digest ~= newest and kept > 0 then
      digests, kept = digests .. digest, kept - 1
    elseif digest ~= newest then
      redis.call('HDEL', state, report_field(id, digest))
    end
  end
  if digests == '' then
    redis.call('HDEL', state, 'owner:' .. id)
  end
  change('minion:' .. id, digests)
end

-- Drops the reports of another owner. Gives the owner with all that is now known of it, as `Owner` does in Rust.
local function pass_to(id, owner)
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

-- A write that its sender has given up on could otherwise undo a later one.
local function check_deadline(milliseconds)
  local now = redis.call('TIME')
  if now[1] * 1000 + now[2] / 1000 > tonumber(milliseconds) then
    error('the write came too late')
  end
end

-- A server that has restarted from a snapshot, or has taken over from another, may lack the last writes.
-- Only one that has restarted from its own append-only file has them all.
local function check_server()
  if get('server') == info('run_id') then
    return
  elseif redis.call('INFO', 'persistence'):match('aof_enabled:1') and info('master_replid2'):match('^0+$') then
    redis.call('HSET', state, 'server', info('run_id'))
  else
    begin_era()
  end
end

local operations = {}

-- A server gives its `salt_version`, and gets that of the server which started last. A command gives none.
function operations.changes(era, seen, salt_version)
  if era == get('era') and tonumber(seen) > tonumber(get('count')) then
    begin_era()
  end
  if salt_version ~= '' and (era == '' or not get('salt_version')) then
    -- A full Valkey refuses this write, which is no reason to refuse reads.
    redis.pcall('HSET', state, 'salt_version', salt_version)
  end
  seen = era == get('era') and seen or '0'
  local changed = {}
  local page = redis.call('ZRANGEBYSCORE', log, '(' .. seen, '+inf', 'WITHSCORES', 'LIMIT', 0, PAGE)
  for at = 1, #page, 2 do
    local id = string.match(page[at], '^minion:(.*)')
    changed[#changed + 1] = { page[at], get(page[at]), id and get('owner:' .. id) or '' }
    seen = page[at + 1]
  end
  return { get('era'), seen, #changed == PAGE and 1 or 0, changed, get('salt_version') or '' }
end

function operations.report(deadline, id, owner, digest, body)
  check_deadline(deadline)
  redis.call('HSET', state, 'owner:' .. id, pass_to(id, owner))
  add_report(id, digest, body)
end

function operations.set_owner(id, stored, owner)
  if (get('owner:' .. id) or ':') ~= stored then
    return
  end
  owner = pass_to(id, owner)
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

-- Digests and bodies, oldest first. With none, the minion's report counts as lost.
function operations.offer(id, owner, ...)
  local reports = { ... }
  if not get('minion:' .. id) then
    change('minion:' .. id, 'lost')
    redis.call('HSET', state, 'owner:' .. id, owner)
    for at = 1, #reports, 2 do
      add_report(id, reports[at], reports[at + 1])
    end
  end
end

-- That report, or the latest if newer ones have pushed it out.
function operations.load(id, digest)
  local latest = string.match(get('minion:' .. id) or '', DIGEST) or ''
  return get(report_field(id, digest)) or get(report_field(id, latest))
end

function operations.hook(repository, line)
  local lines = {}
  for earlier in string.gmatch(get('hooks:' .. repository) or '', '[^\n]+') do
    lines[#lines + 1] = earlier
  end
  lines[#lines + 1] = line
  -- A full Valkey lets a script go on once it has deleted something, and a hook must get through.
  redis.call('HDEL', state, 'hooks:' .. repository)
  change('hooks:' .. repository, table.concat(lines, '\n', math.max(1, #lines - KEPT_HOOKS + 1)))
end

-- A failover leaves connections open, so each call checks whom it has reached. A demoted server goes on
-- answering reads, with old data once it has lost its link to the new primary.
if info('role') ~= 'master' then
  return redis.error_reply('READONLY this server is a replica, and pillard needs the primary')
end
if redis.call('EXISTS', state, log) < 2 then
  begin_era()
end
check_server()
return operations[operation](unpack(ARGV, 3))
