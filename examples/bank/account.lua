-- An account, in cents. The first message to /account:NAME opens it.
local stemma = require "stemma"

local account = stemma.process("account", { on_demand = true })

---@param entry { amount: integer }?
---@return integer
local function amount_of(entry)
  local amount = type(entry) == "table" and entry.amount
  if math.type(amount) ~= "integer" or amount <= 0 then
    error { code = "bad_amount", message = "the amount must be a whole number of cents, above zero" }
  end
  return amount --[[@as integer]]
end

function account:init() self.state.balance = 0 end

function account.on:deposit(entry)
  if self.state.closed then error { code = "closed", message = self.id .. "'s account is closed" } end
  return self:add(amount_of(entry))
end

-- The error undoes the whole step, and with it the subtraction.
function account.on:withdraw(entry)
  local balance = self:add(-amount_of(entry))
  if balance < 0 then error { code = "overdrawn", short = -balance } end
  return balance
end

-- Compensation must not fail, so this checks nothing. The `_` keeps it from outside clients.
function account.on:_correct(amount) self:add(amount) end

function account.on:close() self.state.closed = true end

function account.query:balance() return self.state.balance end

function account:add(amount)
  self.state.balance = self.state.balance + amount
  return self.state.balance
end
