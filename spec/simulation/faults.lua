-- Keeps the nodes running, as their supervisor would, and makes trouble for them.
local world = require "spec.simulation.world"

local between, pick = world.between, world.pick
local faults = {}
local absent_until, skews, most_skew = {}, {}, 0

local function draw_settings(node)
  return {
    node = "node" .. node, anywhere = world.anywhere, store = "postgresql:///main",
    stores = world.has_second and { second = "postgresql:///second" } or nil,
    workers = pick { 1, 2, 2, 3 }, verify_replay = math.random(12) == 1,
    limits = { resident = pick { 0, 3, 1000, 1000 }, mailbox = pick { 4, 1000, 1000 } },
  }
end

local function set_clock(node, skew)
  skews[node], most_skew = skew, math.max(most_skew, skew)
  sim.skew(node, skew)
end

local function leave(node, how)
  absent_until[node] = sim.now() + (math.random(3) == 1 and between(0, world.length / 2) or 0)
  how(node)
end

-- The longest outlast a lease.
local function draw_duration()
  return world.length > 5 and math.random(2) == 1 and between(4, 9) or between(0, pick { 0.05, 0.5 })
end

local ANYWHERE = {
  { "kill", function(node) leave(node, sim.kill) end },
  { "stop", function(node) leave(node, sim.stop) end },
  { "crash at a write", function(node) sim.doom(node, pick { "crash before", "crash after" }) end },
  { "failed write", function(node) sim.doom(node, pick { "fail before", "fail after" }) end },
  { "freeze", function(node)
    local duration = draw_duration()
    sim.freeze(node, duration)
    -- With nothing to write as it thaws, no failing commit keeps it from answering with what is out of date.
    if math.random(2) == 1 then world.only_queried_until[node] = sim.now() + duration end
  end },
  { "clock jump", function(node)
    node = world.shared and pick { 0, node } or node
    set_clock(node, (skews[node] or 0) + (math.random(10) == 1 and 3600 or between(-3, 3)))
  end },
}

local IN_A_CLUSTER = {
  { "cut off", function(node) sim.cut(node, draw_duration()) end },
  { "freeze at a write", function(node) sim.doom(node, "freeze before") end },
  { "outage", function()
    local duration = draw_duration()
    for node = 1, world.nodes do sim.cut(node, duration) end
  end },
  { "power loss", function() for node = 1, world.nodes do leave(node, sim.kill) end end },
  { "drain", function(node)
    world.beside(function()
      if world.try("drain", "node" .. node) and world.stormy and math.random(2) == 1 then leave(node, sim.stop) end
    end)
  end },
}

function faults.supervise()
  for node = 2, world.nodes do absent_until[node] = math.random(3) == 1 and between(0, world.length) or 0 end
  sim.spawn(function()
    while true do
      for node = 1, world.nodes do
        local is_due = sim.now() >= (absent_until[node] or 0)
        if is_due and sim.status(node) == "down" then
          sim.start(node, draw_settings(node))
          if world.shared then world.stir() end
        end
      end
      sim.sleep(world.stormy and world.length / 60 or 0.5)
    end
  end)
end

---Each run has only some kinds of trouble, so that the rarer effects of each get their chance.
function faults.begin()
  local kinds = {}
  for _, list in ipairs { ANYWHERE, world.shared and IN_A_CLUSTER or {} } do
    for _, kind in ipairs(list) do kinds[#kinds + 1] = math.random(2) == 1 and kind or nil end
  end
  if #kinds == 0 then return end
  world.during_storm(world.length / pick { 4, 10, 20 }, function()
    local kind, node = pick(kinds), math.random(world.nodes)
    world.stir()
    sim.sleep(between(0, 8 * world.latency))
    if not world.stormy then return end
    sim.note(("fault at node %d: %s"):format(node, kind[1]))
    kind[2](node)
  end)
end

---Timers that were set by a clock far ahead would be long in coming, so all clocks go to the furthest.
function faults.heal()
  for node = 1, world.nodes do
    absent_until[node] = 0
    sim.doom(node, nil)
    set_clock(node, most_skew)
  end
  set_clock(0, most_skew)
end

return faults
