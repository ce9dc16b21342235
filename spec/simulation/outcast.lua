-- A node sleeps through its own burial, and wakes to a read of what the others have changed meanwhile.
-- In a storm it nearly always has something to write, and that commit fails first. So this is for the calm.
local world = require "spec.simulation.world"

local SOURCE, TALLIES = world.read("spec/simulation/programs/tally.lua"), 8

local function read_at(node, path, least)
  local operation = world.pick { "query", "inspect" }
  local ok, answer = world.try_at(node, operation, path, operation == "query" and "count" or nil)
  world.check(ok or answer.code == "unavailable", "%s of %s: %s", operation, path, answer)
  if not ok then return end
  local count = operation == "query" and answer or answer.state.count
  world.check(count >= least, "node %d says that %s is at %d, after %d was acknowledged", node, path, count, least)
end

return function()
  world.ask("deploy", { ["tally.lua"] = SOURCE })
  for i = 1, TALLIES do world.ask("call", "/tally:" .. i, "raise") end
  sim.sleep(world.between(0, 2))
  local node, duration = math.random(world.nodes), world.between(6, 9)
  sim.note(("node %d is frozen past its lease, with nothing under way"):format(node))
  sim.freeze(node, duration)
  sim.cut(node, duration + world.between(0, 1)) -- Or its first beat would mostly tell it, before any read is done.
  local began, has_read = sim.now(), false
  for i = 1, TALLIES do
    world.beside(function()
      local ok, count = world.try_at(node % world.nodes + 1, "call", "/tally:" .. i, "raise")
      -- One that was its own has had to wait. A read of any other, or a second one, would be something to write.
      if not ok or has_read or sim.now() < began + 2 then return end
      has_read = true
      read_at(node, "/tally:" .. i, count)
    end)
  end
  sim.sleep(duration + 2)
end
