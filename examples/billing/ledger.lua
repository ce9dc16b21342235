-- What each customer owes, in the database "ledger".
local ledger = {}

local SCHEMA = {
  "create table if not exists entries (id integer primary key, customer text, kind text, cents integer)",
  "create index if not exists by_customer on entries (customer)",
}

---@param tx stemma.Transaction
---@param customer string
---@param kind string
---@param cents integer Positive if the customer owes them.
---@return integer balance
function ledger.post(tx, customer, kind, cents)
  for _, statement in ipairs(SCHEMA) do tx:exec("ledger", statement) end
  tx:exec("ledger", "insert into entries (customer, kind, cents) values ($1, $2, $3)", customer, kind, cents)
  return tx:query("ledger", "select sum(cents) as balance from entries where customer = $1", customer)[1].balance
end

return ledger
