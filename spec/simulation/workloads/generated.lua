-- A program of spec/support/random_program.lua, with its waits cut to fit the run. Each tree must end, and each
-- result that a client has seen must stay.
local random_program = require "spec.support.random_program"
local world = require "spec.simulation.world"

local MOST_ROOTS = 4
local roots, outcomes = {}, {}

local function watch(root)
  local ok, answer = world.insist(nil, "result", root)
  local outcome = ok and answer or answer.code
  world.check(outcome ~= "not_found", "%s is lost", root)
  outcomes[root] = outcomes[root] or outcome
  world.check(outcome == outcomes[root], "%s has ended with %s, and then with %s", root, outcomes[root], outcome)
end

local function start()
  if #roots == MOST_ROOTS then return end
  local root = "/work1:" .. #roots + 1
  table.insert(roots, root)
  local ok, err = world.insist(root, "start", root, 0.1)
  world.check(ok, "start of %s: %s", root, err)
  world.beside(function() watch(root) end)
  if world.has_second then return end -- A list may miss an instance as it moves.
  local listed, rows = world.try("list", root)
  world.check(not listed or rows[1] and rows[1].path == root, "%s has started, and is not listed", root)
end

local function meddle()
  local root, number = "/work1:" .. math.random(#roots + 1), math.random(500)
  world.try(table.unpack(world.pick {
    { "send", root, "poke", number }, { "call", root, "poke", number }, { "send", root, "hold", number },
    { "redeliver", root }, { world.pick { "cancel", "terminate" }, root },
    { world.pick { "history", "why", "tree", "faults", "summary", "logs", "watch" }, root },
  }))
end

local function check_end()
  for _, root in ipairs(roots) do watch(root) end
end

return function()
  local source = random_program():gsub('"(%d+)%d%d%dms"', '"%1ms"'):gsub("n / 1000", "n %% 100 / 1000")
  world.deploy("random.lua", source, { "work1", "work2", "work3" })
  world.under_fire(world.length / 3, start)
  world.under_fire(world.length / 8, meddle)
  return check_end
end
