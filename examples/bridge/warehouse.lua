-- The far side: STEMMA_TOKEN=a-long-random-token stemma serve examples/bridge/warehouse.lua
local stemma = require "stemma"

local stock = stemma.process("stock", { on_demand = true })

function stock:init() self.state.left = 5 end

function stock.on:reserve(count)
  if count > self.state.left then error { code = "sold_out", left = self.state.left } end
  self.state.left = self.state.left - count
  return self.state.left
end
