-- One customer's subscription: a trial, then a charge each month, with reminders when it is declined.
--   STEMMA_SECRET_PAY_KEY=... stemma serve examples/billing --database ledger=sqlite:ledger.db
--   stemma start /mailer
--   stemma start /subscription:ada '{"plan": "basic", "card": "tok_1", "zone": "Europe/Paris"}'
--   stemma summary
local stemma = require "stemma"
local ledger = require "ledger"
local settings = require "settings"

-- Each month is a round of `run`, so a deploy reaches every subscription by its next payment.
local subscription = stemma.process("subscription", { upgrade = "auto", keep = "forever" })

local function price_of(plan)
  return settings.cents[plan] or error { code = "no_plan", message = ("there is no plan %s"):format(plan) }
end

function subscription:init(input)
  price_of(input.plan)
  self.state = { plan = input.plan, card = input.card, zone = input.zone, months = 0 }
  self.state.anchor = stemma.time.add(self:now(), settings.trial, input.zone)
  self:become("trial")
end

function subscription:become(status)
  local state = self.state
  state.status = status
  self:report { status = status, plan = state.plan, monthly = status == "active" and price_of(state.plan) or 0 }
end

-- Counted from the anchor, so that the 31st comes back after February.
function subscription:end_of(month) return stemma.time.add(self.state.anchor, { months = month }, self.state.zone) end

function subscription:mail(subject)
  self:send("/queue:mail", "letter", { id = self:uuid(), to = self.id, subject = subject })
end

-- The letter leaves if, and only if, the entry is made.
function subscription:post(kind, cents, subject)
  return self:transact(function(tx)
    if subject then self:mail(subject) end
    return ledger.post(tx, self.id, kind, cents)
  end)
end

-- False if the card is declined. An outage or a missing key is not the customer's fault, and is waited out.
function subscription:charge(cents)
  local request = {
    url = settings.provider .. "/charges", json = { card = self.state.card, cents = cents }, idempotent = true,
    headers = { Authorization = stemma.secret("PAY_KEY", "Bearer %s"), ["Idempotency-Key"] = self:uuid() },
  }
  while true do
    ---@type boolean, any
    local ok, err = pcall(self.http, self, request)
    if ok or err.code == "http" and err.response.status == 402 then return ok end
    if err.code == "cancelled" then error(err) end
    self:log("warn", "cannot charge", { cause = err.message })
    self:sleep("1h")
  end
end

function subscription:collect(cents)
  local declines = 0
  repeat
    local card = self.state.card
    if self:charge(cents) then return true end
    declines = declines + 1
    self:become("past_due")
    self:mail("Your card was declined")
    local pause = settings.retries[declines]
    if pause then self:wait(function() return self.state.card ~= card end, pause) end
  until not pause
  return false
end

function subscription:run()
  local state = self.state
  self:sleep { at = self:end_of(state.months) }
  if state.leaving then return "left" end
  state.months = state.months + 1
  local due = self:post("invoice", price_of(state.plan))
  if due > 0 then
    if not self:collect(due) then
      self:post("write_off", -due, "Your subscription has ended")
      error { code = "unpaid", message = ("%d cents were written off"):format(due) }
    end
    self:post("payment", -due, "Your receipt")
    self:count("revenue", due)
  end
  self:become("active")
  return self:renew()
end

-- The difference for the rest of the month goes on the next invoice.
function subscription.on:change(plan)
  local state = self.state
  local from, to = self:end_of(state.months - 1), self:end_of(state.months)
  local share = state.months > 0 and math.max(to - self:now(), 0) / (to - from) or 0
  local cents = math.floor((price_of(plan) - price_of(state.plan)) * share)
  return self:transact(function(tx)
    self.state.plan = plan
    self:become(self.state.status)
    return ledger.post(tx, self.id, "proration", cents)
  end)
end

function subscription.on:card(card) self.state.card = card end

-- At the end of what is paid for.
function subscription.on:leave() self.state.leaving = true end

function subscription.query:status()
  return { status = self.state.status, renews = stemma.time.format(self:end_of(self.state.months), self.state.zone) }
end
