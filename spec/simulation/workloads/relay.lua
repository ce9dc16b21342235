-- Keeps many messages of programs/relay.lua on their way. Each must come once, and in order.
local world = require "spec.simulation.world"

local SOURCE = world.read("spec/simulation/programs/relay.lua")
local team, batons = {}, 0

local function start_baton()
  batons = batons + 1
  local ok, err = world.insist("baton " .. batons, "send", team[1], "take", { baton = { team = team, legs = 12 } })
  world.check(ok, "a baton is refused: %s", err)
end

local function check_end()
  local states, finished = {}, 0
  for _, path in ipairs(team) do
    local ok, it = world.insist(nil, "inspect", path)
    states[path] = ok and it.state or { sent = {}, heard = {}, finished = 0 }
    finished = finished + states[path].finished
  end
  world.check(finished == batons, "%d batons of %d have finished", finished, batons)
  for _, from in ipairs(team) do
    for _, to in ipairs(team) do
      local sent, heard = states[from].sent[to], states[to].heard[from]
      world.check(sent == heard, "%s has heard %s of %s from %s", to, heard, sent, from)
    end
  end
end

return function()
  for i = 1, math.random(3, 5) do
    team[i] = (i > 1 and math.random(3) == 1 and team[i - 1] or "") .. ("/runner:%d-%d"):format(math.random(99), i)
  end
  world.deploy("relay.lua", SOURCE, { "runner" })
  world.under_fire(world.length / 4, start_baton)
  return check_end
end
