-- The processes that the rows run in, and talk to.
local stemma = require "stemma"
local shapes = require "shapes"
local rows = require "rows"

local function tally(self) self.state.seen = (self.state.seen or 0) + 1 end

local host = stemma.process("host")
function host.on:prepare(job)
  if rows[job.row].prepare then rows[job.row].prepare(self, job.n) end
end
function host.on:work(job) return rows[job.row].work(self, job.n) end
host.on.tick = tally
host.when.event = tally

local peer = stemma.process("peer", { on_demand = true })
function peer.on:host(durable) self:spawn("/host", nil, { durable = durable }) end
function peer.on:echo(value) return value end
function peer.on:keep(value) self.state.kept = value end
function peer.on:refuse() error { code = "no" } end
function peer.on:stop(result) self:finish(result) end
function peer.on:stumble()
  if not self.state.kept then error { code = "early" } end
  tally(self)
end
function peer.on:queue(place)
  self:wait(function() return (self.state.seen or 0) >= place end)
  return 1
end
function peer.on:gauge(i) self:report { weight = i, stage = "stage " .. i % 10 } end
function peer.on:shout(n)
  for i = 1, n do self:emit("news", i) end
end
function peer.on:greet(n)
  for _ = 1, n do self:send(self.parent, "tick") end
end
function peer.on:chase(path)
  self:sleep(1)
  local ok, err = pcall(self.call, self, path, "echo")
  return ok and 0 or #err.cycle
end
function peer.on:meet(path) self:converse(path) end
function peer.on:follow(path)
  self:observe(path)
  return true
end
function peer.query:seen() return self.state.seen or 0 end
function peer.query:kept() return self.state.kept end
peer.on.tick = tally
peer.when.event = tally
peer.when.ended = tally

-- What the operations find: `call("/peer", "children", 100)`.
for name, make in pairs {
  children = function(self, i) self:spawn("peer:" .. i) end,
  ghosts = function(self, i) self:spawn("peer:" .. i, nil, { durable = false }) end,
  roots = function(self, i) self:spawn("/sleeper:" .. i) end,
  records = function(self, i) self:spawn("/quick:" .. i, i) end,
  timers = function(self, i) self:after(86400 + i, "tick") end,
  faults = function(self) self:send(self.path, "stumble") end,
  waiters = function(self, i) self:request("/peer:busy", "queue", i) end,
  lines = function(self, i) self:log("debug", "line " .. i) end,
  gauges = function(self, i) self:send(self.path .. "/peer:" .. i, "gauge", i) end,
  mail = function(self) self:send("/peer:busy", "tick") end,
} do
  peer.on[name] = function(self, n)
    for i = 1, n do make(self, i) end
  end
end

local gate = stemma.process("gate", { on_demand = true })
function gate.when:missing(segment) self:spawn(segment) end
function gate.when:summary(summary) return summary end

local fork = stemma.process("fork")
function fork:run(n)
  if n == 1 then return 1 end
  local halves = self:all { self:spawn("fork", n // 2), self:spawn("fork", n - n // 2) }
  return halves[1] + halves[2]
end

local quick = stemma.process("quick")
function quick:run(input) return input end

local sleeper = stemma.process("sleeper")
function sleeper:run() self:sleep("30d") end

local failing = stemma.process("failing")
function failing:run() error { code = "no" } end

local veteran = stemma.process("veteran")
function veteran:run(n)
  for _ = 1, n do self:call(self.path .. "/peer:1", "echo") end
  self:wait(function() return false end)
end

local parent = stemma.process("parent")
function parent:run(n) return #self:all(shapes.list(n, function() return self:spawn("sleeper") end)) end

local phoenix = stemma.process("phoenix")
function phoenix:init(input) self.state = { lives = 0, kept = shapes.of.records.make(input.rows) } end
function phoenix:run(input)
  self.state.lives = self.state.lives + 1
  if self.state.lives < input.lives then return self:renew(input) end
  return self.state.lives
end

local saga = stemma.process("saga")
function saga:run(n)
  for _ = 1, n do
    self:undo(function() self:send(self.parent, "tick") end)
  end
  return self:fail { code = "no" }
end

local spender = stemma.process("spender")
function spender:run(n)
  for _ = 1, n do
    self:call(self.path .. "/peer:1", "echo", 1, { undo = function() self:send(self.parent, "tick") end })
  end
  error { code = "no" }
end

-- Each link waits for the next.
local link = stemma.process("link")
function link:run(n)
  if n == 1 then return self:sleep("30d") end
  return self:await(self:spawn("/link:" .. n - 1, n - 1))
end
