-- A number that only rises.
local tally = require("stemma").process("tally", { on_demand = true })

function tally.on:raise()
  self.state.count = (self.state.count or 0) + 1
  return self.state.count
end

function tally.query:count() return self.state.count end
