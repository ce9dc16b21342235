-- A region is the parent of its orders, so what they report and emit passes through it.
local stemma = require "stemma"

local region = stemma.process("region", { on_demand = true })

---@param order { id: integer, items: table[], price: integer }
function region.on:place(order) return self:spawn("order:" .. order.id, order).path end
