-- Watches regions from outside their trees. No order knows of it.
local stemma = require "stemma"

local MOST_UNPAID = 5

local monitor = stemma.process("monitor", { on_demand = true })

function monitor:init() self.state = { late = {}, unpaid = {} } end

---@param region string
function monitor.on:watch(region) self:observe(region, { summary = "1s" }) end

---@param region string
---@param summary stemma.Summary
function monitor:check_payments(region, summary)
  local before, unpaid = self.state.unpaid[region] or 0, (summary.values.stage or {}).unpaid or 0
  self.state.unpaid[region] = unpaid
  if unpaid > MOST_UNPAID and before <= MOST_UNPAID then
    self:log("warn", "payments are falling behind", { region = region, unpaid = unpaid })
  end
end

function monitor.when:event(event)
  if event.name == "summary" then
    self:check_payments(event.source, event.payload)
  elseif event.name == "late" then
    local region = event.source:match("^/[^/]+")
    self.state.late[region] = (self.state.late[region] or 0) + 1
    self:log("warn", "an order is late", { order = event.source })
  end
end

function monitor.query:late() return self.state.late end
