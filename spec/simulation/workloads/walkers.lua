-- Replay that goes wrong: nodes read a garbled source of programs/walker.lua, and upgrades to another stride are
-- tried. Each walker must stall or stay, and once the source is whole go on with the stride that it began with.
local world = require "spec.simulation.world"

local SOURCE, WALKERS = world.read("spec/simulation/programs/walker.lua"), 3
local STEPS = 8

local function mend_sources()
  for node = 1, world.nodes do
    sim.garble(node, false)
    sim.kill(node)
  end
end

local function check_end()
  for i = 1, WALKERS do world.insist(nil, "resume", "/walker:" .. i) end
  for i = 1, WALKERS do
    local walker, places = world.ask("inspect", "/walker:" .. i), world.ask("inspect", "/track:" .. i).state.places
    world.check(walker.status == "completed", "%s is %s", walker.path, walker.status)
    world.check(#places == STEPS, "%s has made %d steps of %d", walker.path, #places, STEPS)
    for step, place in ipairs(places) do world.check(place == step, "%s has changed its stride", walker.path) end
  end
end

return function()
  world.ask("deploy", { ["walker.lua"] = SOURCE })
  local walk = { steps = STEPS, pause = world.length / STEPS }
  for i = 1, WALKERS do world.insist(nil, "start", "/walker:" .. i, walk) end
  for i = 1, WALKERS do
    while not world.ask("inspect", "/walker:" .. i).state.step do sim.sleep(0.1) end
  end
  world.deploy("walker.lua", SOURCE, { "walker" }, function(source)
    return source:gsub("STRIDE = 1", world.pick { "%0", "STRIDE = 3" })
  end)
  world.beside(function()
    while world.stormy do
      sim.garble(math.random(world.nodes), math.random(2) == 1)
      sim.sleep(world.length / 4)
    end
    mend_sources()
  end)
  return check_end
end
