-- Millers take sacks off a queue for a while. A sack that one has ground is told to the barn in the same step.
local stemma = require "stemma"

local function define(name, options)
  local miller = stemma.process(name, options)
  function miller:run(shift)
    self:subscribe(shift.queue, { prefetch = shift.prefetch })
    self:sleep(shift.length)
    if math.random(2) == 1 then self:unsubscribe(shift.queue) end
  end
  function miller.on:sack(sack)
    if math.random(3) == 1 then self:sleep(0.02) end
    if math.random(8) == 1 then error { code = "jammed" } end
    self:send("/barn", "ground", sack)
    return sack
  end
end

define("miller", { keep = 0 })
define("hand", { durable = false })

local barn = stemma.process("barn", { on_demand = true })
function barn:init() self.state.ground = stemma.list() end
function barn.on:ground(sack) table.insert(self.state.ground, sack) end

local farmer = stemma.process("farmer", { keep = 0 })
function farmer:run(job)
  for _, sack in ipairs(job.sacks) do self:send(job.to, "sack", sack) end
end
