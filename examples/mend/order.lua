-- An order with a bug: it takes for granted that every address has a region. README.md mends it.
local stemma = require "stemma"

local till = stemma.process("till", { on_demand = true })

function till:init() self.state.takings = 0 end

function till.on:charge(amount) self.state.takings = self.state.takings + amount end

function till.query:takings() return self.state.takings end

local order = stemma.process("order")

---@param input { price: integer, city: string, region: string? }
function order:run(input)
  self:call("/till", "charge", input.price)
  local label = input.city .. ", " .. input.region
  return { label = label }
end
