-- An order waits for its payment, and sends a parcel for each item. Both say how they are doing.
local stemma = require "stemma"

local LATE_AFTER = "8s"

local parcel = stemma.process("parcel")

---@param item { name: string, kg: number }
function parcel:run(item)
  self:report { kg = item.kg }
  self:sleep(item.kg) -- Heavy parcels are slow.
  self:count("parcels")
end

local order = stemma.process("order")

---@param input { items: table[], price: integer }
function order:run(input)
  local function enter(stage)
    self.state.stage = stage
    self:report { stage = stage, price = input.price }
  end

  enter("unpaid")
  self:wait(function() return self.state.receipt end)

  enter("shipping")
  local alarm = self:after(LATE_AFTER, "_late")
  self:map(input.items, function(item) return self:spawn("parcel:" .. item.name, item) end)
  self:clear(alarm)

  self:count("delivered")
  self:count("revenue", input.price)
end

---@param receipt { id: string }
function order.on:pay(receipt) self.state.receipt = receipt.id end

function order.on:_late() self:emit("late", { after = LATE_AFTER }) end
