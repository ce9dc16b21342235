-- Clients post notes to programs/bank.lua, and remember all that they are told.
local world = require "spec.simulation.world"

local SOURCE = world.read("spec/simulation/programs/bank.lua")
local WAYS = { "call", "send", "timer", "courier", "root", "queue", "topic", "crier", "mover", "put", "post" }
local IN_ORDER = { call = true, send = true }
local check, pick = world.check, world.pick

local accounts, ways = {}, {}
local notes = {}    -- Each has its `stops`, and is `sure` once it is acknowledged.
local sights = {}   -- What an answer has shown: {account, place, mark}.
local furthest = {} -- The highest of those places, by account.

-- A route only goes up the list, so that calls make no cycle.
local function write_note()
  local at = math.random(#accounts - 1)
  local note, stops = { id = #notes + 1, route = {} }, { accounts[at] }
  while at < #accounts and math.random(4) > 1 do
    at = math.random(at + 1, math.min(at + 2, #accounts))
    table.insert(note.route, { to = accounts[at], way = pick(ways) })
    table.insert(stops, accounts[at])
  end
  notes[note.id] = { stops = stops }
  return stops[1], note
end

local function look(account, ask)
  local known = furthest[account] or 0
  local ok, seen = ask()
  if not ok or not seen then return ok, seen end
  check(seen.place >= known, "%s has gone back from %d entries to %d", account, known, seen.place)
  furthest[account] = math.max(furthest[account] or 0, seen.place)
  if seen.mark then table.insert(sights, { account = account, place = seen.place, mark = seen.mark }) end
  return true
end

local function post()
  local account, note = write_note()
  local verb, manner = pick { "call", "send" }, math.random(6)
  local ok, err
  if manner <= 2 then
    ok, err = world.insist("note " .. note.id, verb, account, "post", note)
    check(ok, "note %d: %s", note.id, err)
  elseif manner == 3 then
    ok, err = world.try("call", account, "spoil", note)
    check(not ok, "a failed step has been answered as done")
    notes[note.id].stops = {}
  else
    local options = { timeout = manner == 4 and world.between(0.001, 0.3) or nil }
    ok, err = look(account, function() return world.try(verb, account, "post", note, options) end)
    if not ok and err.code == "timeout" and err.begun == false then notes[note.id].stops = {} end
  end
  notes[note.id].sure = ok
  check(ok or ("unavailable timeout full spoilt"):find(err.code), "note %d: %s", note.id, err)
end

local function query()
  local account = pick(accounts)
  local known = furthest[account]
  local ok, err = look(account, function() return world.try("query", account, "last") end)
  check(ok or err.code == "unavailable" or err.code == "not_found" and not known, "query of %s: %s", account, err)
end

-- Only one that is being moved may be missed.
local function list()
  local due = {}
  for _, account in ipairs(accounts) do
    due[account] = furthest[account] and (world.moves[account] or { done = 0 }).done
  end
  local ok, rows = world.try("list", { process = "account" })
  if not ok then return end
  for _, row in ipairs(rows) do due[row.path] = nil end
  for _, account in ipairs(accounts) do
    check(due[account] ~= (world.moves[account] or { asked = 0 }).asked, "list has missed %s", account)
  end
end

-- A client's transaction takes jobs from one queue and puts them on the other.
local function move()
  local ok, tx = world.try("begin", { timeout = 2 })
  if not ok then return end
  local taken, jobs = world.try("take", "/queue:tray", { tx = tx, max = 4 })
  for _, job in ipairs(taken and jobs or {}) do
    ok = ok and world.try("send", "/queue:work", job.name, job.payload, { tx = tx })
  end
  ok = ok and taken and (not world.stormy or math.random(4) > 1)
  return world.try(ok and "commit" or "abort", tx) and ok and #jobs > 0
end

local function check_entries(account, entries, found)
  local last_cause = {}
  for place, entry in ipairs(entries) do
    local key = account .. " " .. entry.id
    check(not found[key], "note %d has reached %s twice", entry.id, account)
    found[key], entry.place = entry, place
    if entry.from then
      local cause = found[entry.from .. " " .. entry.id]
      check(cause and cause.mark == entry.cause, "note %d has reached %s, but its cause is lost", entry.id, account)
      if IN_ORDER[entry.way] then
        check(cause.place > (last_cause[entry.from] or 0), "note %d has been overtaken at %s", entry.id, account)
        last_cause[entry.from] = cause.place
      end
    end
  end
end

local function check_end()
  while ways.mover and move() do sim.sleep(0.1) end
  local books, found, total, expected = {}, {}, 0, 0
  for _, account in ipairs(accounts) do
    local ok, it = world.insist(nil, "inspect", account)
    check(ok or it.code == "not_found", "inspect of %s: %s", account, it)
    books[account] = ok and it.state.entries or {}
    check_entries(account, books[account], found)
    total = total + #books[account]
  end
  for id, note in ipairs(notes) do
    if note.sure or note.stops[1] and found[note.stops[1] .. " " .. id] then
      for _, stop in ipairs(note.stops) do check(found[stop .. " " .. id], "note %d has not reached %s", id, stop) end
      expected = expected + #note.stops
    end
  end
  check(total == expected, "there are %d entries, of which only %d should be", total, expected)
  local function check_sight(account, sight, how)
    local entry = books[account][sight.place]
    check(entry and entry.mark == sight.mark, "%s has shown an entry of %s that is lost", how, account)
  end
  for _, sight in ipairs(sights) do check_sight(sight.account, sight, "an answer") end
  local keys = {}
  for _, line in ipairs(sim.logs()) do
    if line.text == "entered" then check_sight(line.path, line.fields, "the log") end
    if line.request then
      local url = line.request.url
      local place, mark = url:match("(%d+)/(%d+)$")
      check_sight(line.path, { place = tonumber(place), mark = tonumber(mark) }, "an HTTP call")
      check(not keys[url] or line.request.method == "PUT", "%s has been posted twice", url)
      check((keys[url] or line.key) == line.key, "%s has been put under two keys", url)
      keys[url] = line.key
    end
  end
  -- An operator's upgrade keeps to the version that was current when it began.
  for _, version in ipairs(world.upgrades_by_hand and {} or world.ask("versions", "account")) do
    check(version.current or version.live == 0, "accounts are left on version %d", version.version)
  end
  local counted = world.ask("summary", "/").counts.entries or 0
  check(counted == total, "the roll-up counts %d entries of %d", counted, total)
end

local function start(path, input)
  local ok, err = world.insist(nil, "start", path, input)
  check(ok or err.code == "exists", "start of %s: %s", path, err)
end

return function()
  for i = 1, math.random(3, 6) do accounts[i] = "/account:" .. math.random(99) .. "-" .. i end
  for i = 1, math.random(5) do
    ways[i] = pick(WAYS)
    ways[ways[i]] = true
  end
  world.deploy("bank.lua", SOURCE, { "account", "courier", "clerk" })
  if ways.queue or ways.mover then
    start("/queue:work", { max_messages = pick { 2, 1000 }, prefetch = math.random(2) })
    for i = 1, math.random(2) do start("/clerk:" .. i, "/queue:work") end
  end
  if ways.topic then
    start("/topic:news/queue:copy")
    start("/clerk:news", "/topic:news/queue:copy")
  end
  if ways.crier then
    start("/topic:square")
    for i = 0, 2 do start("/clerk:square" .. i, "/topic:square") end
    while world.ask("inspect", "/topic:square").state.consumers < 3 do sim.sleep(0.1) end
  end
  if ways.mover then
    start("/queue:tray", { max_attempts = 1000, backoff = 0 })
    world.under_fire(world.length / 6, move)
  end
  world.under_fire(world.length / 24, post)
  world.under_fire(world.length / 24, query)
  world.under_fire(world.length / 12, list)
  return check_end
end
