-- Three transfers at once: one goes through, one is refused, and one has to be refunded.
local stemma = require "stemma"

local TRANSFERS = {
  { from = "ada", to = "bob", amount = 300, clearing = "1s" },
  { from = "ada", to = "bob", amount = 5000, clearing = "1s" },
  { from = "ada", to = "cy", amount = 200, clearing = "2s" },
}

local main = stemma.process("main")

function main:run()
  self:call("/account:ada", "deposit", { amount = 1000 })
  self:call("/account:cy", "close")

  local transfers, report = {}, { transfers = {}, balances = {} }
  for i, input in ipairs(TRANSFERS) do transfers[i] = self:spawn("transfer", input) end
  for i, outcome in ipairs(self:settle(transfers)) do
    report.transfers[i] = outcome.value or outcome.error.code
  end
  for _, name in ipairs { "ada", "bob", "cy" } do
    report.balances[name] = self:query("/account:" .. name, "balance")
  end
  return report
end
