local stemma = require "stemma"

local counter = stemma.process("counter", { on_demand = true })
function counter.on:add()
  self.state.total = (self.state.total or 0) + 1
  return self.state.total
end

local task = stemma.process("task")
function task:run() return self.id end

local order = stemma.process("order")
function order:run() return self:all { self:spawn("task"), self:spawn("task") } end

-- Each of its calls goes to another root, and so most go to another node.
local caller = stemma.process("caller")
function caller:run(count)
  for i = 1, count do self:call("/counter:" .. (i * 7 + self.id) % 1000, "add") end
end

local callers = stemma.process("callers")
function callers:run(input)
  local all = {}
  for i = 1, input.callers do all[i] = self:spawn("caller:" .. i, input.count, { place = "anywhere" }) end
  self:all(all)
end
