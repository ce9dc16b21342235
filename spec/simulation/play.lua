-- One run: workloads go on through a storm of faults, the faults end, and then all must come right.
-- A workload is a function that sets itself going, and gives one that raises unless its end is as it should be.
package.path = "?.lua"
local faults = require "spec.simulation.faults"
local outcast = require "spec.simulation.outcast"
local world = require "spec.simulation.world"

local PATIENCE, LATENCIES = 120, { 0.0002, 0.002, 0.02 }
local WORKLOADS = {}
for name in ("bank bank bank chaos chaos generated mill mill relay relay walkers"):gmatch("%a+") do
  table.insert(WORKLOADS, (require("spec.simulation.workloads." .. name)))
end

local function move_a_tree()
  local ok, roots = world.try("list", { depth = 1 })
  if not ok or not roots[1] then return end
  local root = world.pick(roots).path
  local moves = world.moves[root] or { asked = 0, done = 0 }
  world.moves[root], moves.asked = moves, moves.asked + 1
  if world.try("move", root, { store = world.pick { "main", "second" } }) then moves.done = moves.done + 1 end
end

local function check_node()
  local rows, live = world.ask("list", { status = "live" }), { [""] = true }
  for _, row in ipairs(rows) do
    world.check(not live[row.path] and live[row.path:match("^(.*)/")], "%s lives twice, or alone", row.path)
    live[row.path] = true
    if row.status == "stalled" then error(row.path .. ": " .. world.ask("inspect", row.path).error.message, 0) end
  end
  local total = world.ask("summary", "/").instances.total
  world.check(total == #rows, "the roll-up has %d live instances, and the list %d", total, #rows)
  local leased = 0
  for _, node in ipairs(world.ask("nodes")) do leased = leased + node.partitions end
  world.check(leased == 256, "only %d partitions are leased", leased)
end

local function check_logs()
  for _, entry in ipairs(sim.logs()) do
    world.check(entry.level ~= "error" or entry.path:find("^/w"), "%s has logged: %s", entry.path, entry.text)
  end
end

-- Work that is still under way fails a check too, so each is tried until the time is up.
local function await(checks)
  local deadline, pause = sim.now() + PATIENCE, 0.5
  for _, check in ipairs(checks) do
    while true do
      local ok, complaint = pcall(check)
      if ok then break end
      if sim.now() > deadline then error(complaint, 0) end
      sim.note("not yet: " .. tostring(complaint))
      sim.sleep(pause)
      pause = pause * 1.5
    end
  end
end

-- An odd seed has one node, and an even one a cluster.
return function(seed, plant)
  math.randomseed(seed)
  world.shared, world.anywhere = seed % 2 == 0, math.random(6) == 1
  world.has_second = math.random(5) == 1
  world.nodes = world.shared and math.random(2, 4) or 1
  world.length, world.latency = world.pick { 1, 2, 4, world.shared and 12 or 6 }, world.pick(LATENCIES)
  sim.set_up(world.shared, world.latency, plant)
  sim.spawn(function()
    sim.sleep(world.length + 5 * PATIENCE)
    error("a request is never answered", 0)
  end)
  faults.supervise()

  world.stormy = true
  local checks = { function() world.check(world.busy == 0, "a request is never answered") end }
  local first, second = world.pick(WORKLOADS), world.pick(WORKLOADS)
  table.insert(checks, first())
  if second ~= first and math.random(5) == 1 then table.insert(checks, second()) end
  table.insert(checks, check_node)
  if world.has_second then world.under_fire(world.length / 6, move_a_tree) end
  faults.begin()
  sim.sleep(world.length)

  sim.note("the storm is over")
  world.stormy = false
  sim.set_up(world.shared, LATENCIES[1], plant)
  faults.heal()
  await(checks)
  if math.random(3) == 1 then
    sim.note("all has come right, and must stay so through a last crash")
    sim.kill(math.random(world.nodes))
    sim.sleep(1)
    await(checks)
  end
  if world.shared and math.random(4) == 1 then
    outcast()
    await(checks)
  end
  check_logs()
end
