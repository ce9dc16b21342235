-- What bench/scale/run asks of a server. Each load checks its own result.
local stemma = require "stemma"

local sleeper = stemma.process("sleeper")
function sleeper:run(when)
  self.state.asleep = true
  self:sleep(when)
  self:count("woken")
end
function sleeper.query:asleep() return self.state.asleep end

local founder = stemma.process("founder", { on_demand = true })
function founder.on:found(plan)
  for id = plan.first, plan.last do self:spawn("/sleeper:" .. id, plan.when) end
  -- Each worker's share has begun once the last few answer.
  for id = math.max(plan.first, plan.last - 15), plan.last do self:query("/sleeper:" .. id, "asleep") end
end

local ledger = stemma.process("ledger", { on_demand = true })
function ledger:init() self.state.rows = {} end
function ledger.on:fill(range)
  for id = range.first, range.last do self.state.rows[id] = { amount = id } end
end
function ledger.on:write(id) self.state.rows[id] = { amount = id } end
function ledger.on:refuse(id)
  self.state.rows[id] = nil
  error { code = "no" }
end
function ledger.query:read(id) return self.state.rows[id] end

local clerk = stemma.process("clerk", { on_demand = true })
function clerk.on:work(plan)
  local to = self.path .. "/ledger:" .. plan.ledger
  for i = 1, plan.times do
    local ok = pcall(plan.name == "read" and self.query or self.call, self, to, plan.name, i % 1000 + 1)
    assert(ok == (plan.name ~= "refuse"))
  end
end

local marathon = stemma.process("marathon")
function marathon:run(steps)
  for step = 1, steps do
    self.state.step = step
    self:sleep(0)
  end
  self:sleep("30d")
end
function marathon.query:step() return self.state.step end

local child = stemma.process("child")
function child:run(lasts) return lasts and self:sleep("30d") or 1 end

local parent = stemma.process("parent", { on_demand = true })
function parent:brood(count, lasts)
  local children = {}
  for i = 1, count do
    children[i] = self:spawn("child", lasts)
    if i % 1000 == 0 then self:sleep(0) end
  end
  return children
end
function parent.on:await(count) assert(#self:all(self:brood(count)) == count) end
function parent.on:keep(count) self:brood(count, true) end

local bystander = stemma.process("bystander", { on_demand = true })
function bystander.on:ping() return true end
function bystander.on:block(duration) self:sleep(duration) end

local mayfly = stemma.process("mayfly", { keep = "10s" })
function mayfly:run(depth)
  self:report { depth = depth, name = self.id }
  self:count("lives")
  if depth > 0 then
    self:all { self:spawn("mayfly", depth - 1), self:spawn("mayfly", depth - 1, { place = "anywhere" }) }
  end
  self:sleep("500ms")
end

local pond = stemma.process("pond")
function pond:init() self:every("100ms", "hatch") end
function pond.on:hatch()
  for _ = 1, 10 do self:spawn("/mayfly:" .. self:uuid(), 1) end
  self:spawn("mayfly", 2)
end

local reporter = stemma.process("reporter")
function reporter:init() self.state.total = 0 end
function reporter.on:add(message)
  self.state.total = self.state.total + message.n
  if message.reports then self:report { total = self.state.total } end
  return self.state.total
end

local caller = stemma.process("caller", { durable = false, on_demand = true })
function caller.on:work(plan)
  local to = self:spawn("reporter")
  for total = 1, plan.times do
    if plan.reports then self:report { calls = total } end
    assert(self:call(to, "add", { n = 1, reports = plan.reports }) == total)
  end
end
