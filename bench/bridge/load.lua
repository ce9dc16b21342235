-- Durable callers, each with a durable counter of its own beyond the bridge. The result is messages a second, in all.
local stemma = require "stemma"

local counter = stemma.process("counter", { on_demand = true })

function counter.on:add()
  self.state.count = (self.state.count or 0) + 1
  return self.state.count
end

local caller = stemma.process("caller")

function caller:run(input)
  local to, count = "/bridge:eu/counter:" .. self.id, 0
  while self:now() < input.stop do
    for _ = 1, input.sends do self:send(to, "add") end
    count = count + input.sends + 1
    assert(self:call(to, "add") == count, "a message was lost or doubled")
  end
  return count
end

local main = stemma.process("main")

function main:run(input)
  local began, callers, total = self:now(), {}, 0
  input.stop = began + input.seconds
  for i = 1, input.callers do callers[i] = self:spawn("/caller:" .. i, input) end
  for _, count in ipairs(self:all(callers)) do total = total + count end
  return total / (self:now() - began)
end
