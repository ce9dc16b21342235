-- What measure.lua drives.
local stemma = require "stemma"

local producer = stemma.process("producer")

function producer:run(input)
  local payload = ("x"):rep(100)
  for _ = 1, math.min(input.count, 1e6) // 1000 do
    for _ = 1, 1000 do self:send(input.path, "job", payload) end
    self:sleep(0)
  end
  if input.count > 1e6 then return self:renew { path = input.path, count = input.count - 1000000 } end
end

local consumer = stemma.process("consumer")

function consumer:init(count) self.state.left = count end

function consumer.on:listen(path) self:subscribe(path, { prefetch = 1000 }) end

function consumer.on:job()
  self.state.left = self.state.left - 1
  if self.state.left == 0 then self:finish() end
end
