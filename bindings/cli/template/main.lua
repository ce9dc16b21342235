local stemma = require "stemma"

local main = stemma.process("main")

-- `stemma run .` starts this, and prints what it returns.
function main:run()
  local order = self:spawn("order", { item = "tea" })
  self:send(order, "pay", "r1")
  return self:await(order)
end
