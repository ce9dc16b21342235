-- The near side. It waits for the warehouse if that is not there yet:
-- STEMMA_SECRET_WAREHOUSE=a-long-random-token stemma run examples/bridge/shop.lua --config examples/bridge/config.lua
local stemma = require "stemma"

local main = stemma.process("main")

function main:run()
  local left = self:call("/bridge:warehouse/stock:teapot", "reserve", 3)
  local _, err = pcall(self.call, self, "/bridge:warehouse/stock:teapot", "reserve", 3)
  return { left = left, second_order = err.code, refused_by = err.source }
end
