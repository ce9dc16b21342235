-- What the compiler watches, to learn which branches are the usual ones: a little of everything that
-- processes often do, durably and in memory.
local stemma = require "stemma"

local shelf = stemma.process("shelf")
function shelf:init() self.state = { taken = 0, latest = {} } end
function shelf.on:take(amount)
  self.state.taken = self.state.taken + amount
  return self.state.taken
end
function shelf.on:restock(note)
  self.state.taken = self.state.taken - note.amount
  if note.amount == 0 then self:report { taken = self.state.taken } end
end
function shelf.on:weigh(basket)
  local weight = 0
  for _, line in ipairs(basket.lines) do weight = weight + line.weight * line.count end
  return { weight = weight, heavy = weight > 10 }
end
function shelf.on:remember(note)
  self.state.latest[note.amount % 8 + 1] = note
  self:report { taken = self.state.taken }
  if note.amount % 16 == 0 then error { code = "full" } end
end
function shelf.query:taken() return self.state.taken end

local runner = stemma.process("runner")
function runner:init(target) self.state.target = target end
function runner.on:pass(left)
  if left > 0 then self:send(self.state.target, "pass", left - 1) else self:send(self.parent, "arrived") end
end

local errand = stemma.process("errand")
function errand:run(plan)
  if plan.depth == 0 then return plan.name end
  local helpers = {}
  for i = 1, 4 do helpers[i] = self:spawn("errand", { depth = plan.depth - 1, name = "helper " .. i }) end
  return #self:all(helpers)
end

local shopper = stemma.process("shopper")
function shopper.on:arrived() self.state.arrived = true end
function shopper:run(rounds)
  local it, basket = self:spawn("shelf"), { owner = "Grace", lines = {} }
  for i = 1, 5 do basket.lines[i] = { name = "item " .. i, weight = i / 4, count = i } end
  for round = 1, rounds do
    for _ = 1, 6 do
      self:send(it, "restock", { amount = 1 })
      self:call(it, "take", 1)
      self:call(it, "restock", { amount = 0 })
    end
    self:call(it, "weigh", basket)
    if round % 2 == 0 then
      for _ = 1, 12 do self:send(it, "restock", { amount = 1 }) end
      for _ = 1, 12 do self:call(it, "take", 1) end
    end
    if round % 8 == 0 then pcall(self.call, self, it, "remember", { amount = round // 8 }) end
    if round % 64 == 0 then self:sleep(self:query(it, "taken")) end
  end
  self:spawn("runner:a", self.path .. "/runner:b")
  self:send(self:spawn("runner:b", self.path .. "/runner:a"), "pass", 10 * rounds)
  self:wait(function() return self.state.arrived end, "1h")
  self:await(self:spawn("errand", { depth = 6 }))
  for _ = 1, rounds // 2 do self:call(self:spawn("shelf"), "take", 1) end
end

local main = stemma.process("main")
function main:run()
  self:await(self:spawn("shopper", 10000, { durable = false }))
  self:await(self:spawn("shopper", 4000))
end
