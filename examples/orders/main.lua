-- Plays the customers: an order every two seconds, of which every fifth is never paid.
local stemma = require "stemma"

local BASKETS = { { "tea" }, { "jam", "rye" }, { "tea", "jam" } }

local main = stemma.process("main")

---@param input { orders: integer? }?
function main:run(input)
  local orders = {}
  for number = 1, input and input.orders or 12 do
    local items = BASKETS[number % #BASKETS + 1]
    orders[number] = self:spawn("/order:" .. number, { items = items, pay_within = "4s" })
    if number % 5 ~= 0 then self:send(orders[number], "pay", { id = self:uuid() }) end
    self:sleep("2s")
  end

  local tally = { delivered = {}, failed = {} }
  for _, outcome in ipairs(self:settle(orders)) do
    local counts = outcome.ok and tally.delivered or tally.failed
    local key = outcome.ok and outcome.value.carrier or outcome.error.code
    counts[key] = (counts[key] or 0) + 1
  end
  return tally
end
