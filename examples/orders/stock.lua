-- What is on the shelves. The first message to /stock creates it.
local stemma = require "stemma"

local stock = stemma.process("stock", { on_demand = true })

function stock:init() self.state = { tea = 50, jam = 50, rye = 50 } end

-- The error undoes the step, so an order gets all of its items or none.
---@param items string[]
function stock.on:take(items)
  for _, item in ipairs(items) do
    if (self.state[item] or 0) == 0 then error { code = "sold_out", message = "there is no " .. item } end
    self.state[item] = self.state[item] - 1
  end
end

---@param items string[]
function stock.on:put_back(items)
  for _, item in ipairs(items) do self.state[item] = self.state[item] + 1 end
end

function stock.query:left() return self.state end
