-- A walker's place is in a local, so only replay can bring it back. With another stride it must stall or stay.
local stemma = require "stemma"

local STRIDE = 1

local walker = stemma.process("walker")
function walker:run(walk)
  local place = 0
  for step = 1, walk.steps do
    place = place + STRIDE
    self.state.step = step
    self:send("/track:" .. self.id, "reach", place)
    self:sleep(walk.pause)
  end
end

local track = stemma.process("track", { on_demand = true })
function track:init() self.state.places = stemma.list() end
function track.on:reach(place) table.insert(self.state.places, place) end
