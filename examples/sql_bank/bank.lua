-- Accounts in an SQL database. A transfer and the request for its letter happen together, exactly once, or not at all.
local stemma = require "stemma"

local bank = stemma.process("bank", { on_demand = true })

function bank.on:open(balances)
  self:transact(function(tx)
    tx:exec("bank", "create table if not exists accounts (id text primary key, balance bigint not null)")
    for id, balance in pairs(balances) do
      tx:exec("bank", "insert into accounts values ($1, $2) on conflict do nothing", id, balance)
    end
  end)
end

function bank.on:move_money(move)
  if math.type(move.amount) ~= "integer" or move.amount <= 0 then error { code = "bad_amount" } end
  return self:transact(function(tx)
    local debit = "update accounts set balance = balance - $1 where id = $2 and balance >= $1"
    local credit = "update accounts set balance = balance + $1 where id = $2"
    if tx:exec("bank", debit, move.amount, move.from) == 0 then error { code = "insufficient_funds" } end
    if tx:exec("bank", credit, move.amount, move.to) == 0 then error { code = "no_account" } end
    if move.amount > 10000 then self:send("/queue:letters", "confirm", move) end
  end)
end

function bank.on:balances()
  local balances = {}
  for _, row in ipairs(self:transact(function(tx) return tx:query("bank", "select * from accounts") end)) do
    balances[row.id] = row.balance
  end
  return balances
end
