-- Takes an order's items out of stock, and packs them.
local stemma = require "stemma"

local pick = stemma.process("pick")

---@param items string[]
function pick:run(items)
  self:call("/stock", "take", items, { undo = function() self:call("/stock", "put_back", items) end })
  self:sleep("1s")
  self:log("info", "picked " .. table.concat(items, ", "))
  return { items = items }
end
