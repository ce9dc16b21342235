-- On SQLite, in bank.db:  stemma run examples/sql_bank
-- On PostgreSQL, add:     --database bank=postgresql://USER@HOST/DATABASE
local stemma = require "stemma"

local MOVES = {
  { from = "ada", to = "bob", amount = 300 },
  { from = "ada", to = "bob", amount = 12000 },
  { from = "ada", to = "nobody", amount = 11000 },
  { from = "bob", to = "ada", amount = 99000 },
}

local main = stemma.process("main")

function main:run()
  self:call("/bank", "open", { ada = 50000, bob = 0 })
  local outcomes = {}
  for i, move in ipairs(MOVES) do
    local ok, err = pcall(self.call, self, "/bank", "move_money", move)
    outcomes[i] = ok and "moved" or err.code
  end
  self:spawn("letters")
  local letters = self:call("/queue:letters", "written")
  return { moves = outcomes, balances = self:call("/bank", "balances"), letters = letters }
end
