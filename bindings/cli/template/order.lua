local stemma = require "stemma"

local order = stemma.process("order")

-- The life of one order. After a crash it goes on from the same line.
function order:run(input)
  if not self:wait(function() return self.state.receipt end, "3d") then
    error { code = "unpaid", message = "no payment in three days" }
  end
  return { item = input.item, receipt = self.state.receipt }
end

function order.on:pay(receipt) self.state.receipt = receipt end

function order.query:paid() return self.state.receipt ~= nil end
