-- The instances of spec/fixtures/chaos.lua, which do anything at all to each other and log what is wrong.
local world = require "spec.simulation.world"

local SOURCE = world.read("spec/fixtures/chaos.lua")
local PROCESSES = { "plain", "hooked", "lazy" }
local ROOTS = { "/plain:1", "/plain:2", "/hooked:1", "/lazy:1" }

local function check_end()
  for _, root in ipairs(ROOTS) do world.insist(nil, "resume", root) end
  for _, row in ipairs(world.ask("list", { status = "live" })) do
    for _, process in ipairs(PROCESSES) do
      if row.process == process then
        world.try("why", row.path)
        error(row.path .. " never ends", 0)
      end
    end
  end
end

return function()
  local source = SOURCE:gsub("local DEADLINE = [^\n]*", "local DEADLINE = " .. world.EPOCH + sim.now() + world.length)
    :gsub("math.random%(0, 4%)", "%0 * " .. world.length / 40)
  world.deploy("chaos.lua", source, PROCESSES)
  world.under_fire(world.length / 16, function() world.try("start", world.pick(ROOTS)) end)
  return check_end
end
