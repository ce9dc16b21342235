-- An order picks its items, waits for its payment, and ships. If it fails, the items go back in stock.
local stemma = require "stemma"

local order = stemma.process("order")

---@param input { items: string[], pay_within: string? }
function order:run(input)
  self.state.status = "picking"
  local function restock(parcel) self:call("/stock", "put_back", parcel.items) end
  local parcel = self:await(self:spawn("pick:1", input.items, { undo = restock }))

  self.state.status = "unpaid"
  if not self:wait(function() return self.state.paid end, input.pay_within or "3d") then
    self:log("warn", "not paid in time")
    error { code = "unpaid", message = "no payment in time" }
  end

  self.state.status = "shipping"
  local delivery = self:await(self:spawn("ship:1", parcel))
  self.state.status = "delivered"
  return delivery
end

---@param receipt { id: string }
function order.on:pay(receipt) self.state.paid = receipt.id end

function order.query:status() return self.state.status end
