-- Plays the customers of three regions: ten orders a second, of which every seventh has a heavy parcel.
local stemma = require "stemma"

local REGIONS = { "/region:north", "/region:south", "/region:west" }
local TEA, JAM, ANVIL = { name = "tea", kg = 1 }, { name = "jam", kg = 2 }, { name = "anvil", kg = 10 }

local main = stemma.process("main")

---@param input { orders: integer? }?
function main:run(input)
  for _, region in ipairs(REGIONS) do
    self:spawn(region)
    self:call("/monitor", "watch", region)
  end

  local orders = {}
  for id = 1, input and input.orders or 30 do
    local items = id % 7 == 0 and { TEA, ANVIL } or { TEA, JAM }
    orders[id] = self:call(REGIONS[id % #REGIONS + 1], "place", { id = id, items = items, price = 10 + id % 5 })
    self:sleep("100ms")
    self:send(orders[id], "pay", { id = self:uuid() })
  end
  for _, order in ipairs(orders) do self:await(order) end

  self:sleep("1s") -- A summary may lag by that much.
  return { counts = self:summary("/").counts, late = self:query("/monitor", "late") }
end
