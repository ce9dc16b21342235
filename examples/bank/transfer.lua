-- Moves money between two accounts, after a time for clearing. Whatever stops it, the money goes back.
local stemma = require "stemma"

local transfer = stemma.process("transfer")

---@param input { from: string, to: string, amount: integer, clearing: string? }
function transfer:run(input)
  local from, to = "/" .. stemma.path("account", input.from), "/" .. stemma.path("account", input.to)
  local entry = { amount = input.amount }

  local function refund()
    self:call(from, "_correct", input.amount)
    self:log("info", ("refunded %d to %s"):format(input.amount, input.from))
  end
  self:call(from, "withdraw", entry, { undo = refund })
  self:sleep(input.clearing or "1h")

  -- If a cancel comes during the deposit, that is taken back before the refund.
  self:call(to, "deposit", entry, { undo = function() self:call(to, "_correct", -input.amount) end })
  self:log("info", ("moved %d from %s to %s"):format(input.amount, input.from, input.to))
  return "moved"
end
