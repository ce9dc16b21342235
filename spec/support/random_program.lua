-- Writes random programs whose outcome no scheduling can change. Each `work` instance keeps a trace in its
-- state. Every wait is a random number of milliseconds, so that nothing which matters happens at once.
local LEVELS, STATEMENTS = 3, 7

local COMMON = [[
local stemma = require "stemma"
local function trace(self, entry) table.insert(self.state.trace, { self:now(), entry }) end
local function try(self, ...)
  local ok, value = pcall(...)
  if not ok and value.code == "cancelled" and not value.source then error(value) end
  trace(self, ok and { value } or value.code)
end

local total = stemma.process("total", { on_demand = true })
function total.on:add(n) self.state.sum = (self.state.sum or 0) + n end

local cell = stemma.process("cell", { on_demand = true })
function cell.on:mix(n)
  self.state.hash = ((self.state.hash or 0) * 31 + n) % 1000003
  if n % 4 == 0 then error { code = "odd_one" } end
  return self.state.hash
end
function cell.on:echo(value) return value end

local function define(name)
  local work = stemma.process(name, { on_bug = "fail" })
  function work:init() self.state = { trace = {}, bag = {}, pokes = 0 } end
  function work.on:poke(n)
    self.state.pokes = self.state.pokes + 1
    self.state.bag["k" .. n % 7] = { n }
    self:send("/total", "add", n)
    if n % 3 == 0 then error { code = "ticklish" } end
    return self.state.pokes
  end
  function work.on:hold(n)
    self:undo(function() self:call("/total", "add", n) end)
    self:sleep(n / 1000)
    trace(self, "held")
    if n % 2 == 0 then error("a bug") end
  end
  return work
end
]]

-- In a statement, $N is a random number, $T a duration, and $CHILD a new child of the next level.
local ALONE = {
  "self:sleep($T)",
  "sum = (sum * 7 + $N + self.state.pokes) % 9973",
  "self.state.bag[$N % 9] = { sum } self.state.alias = self.state.bag",
  "for key, item in pairs(self.state.alias or {}) do trace(self, key) item[1] = item[1] + 1 end",
  'try(self, self.call, self, self.path .. "/cell", "mix", $N)',
  'self:send(self.path .. "/cell", "mix", $N)',
  'local id = self:uuid() .. math.random() trace(self, self:call(self.path .. "/cell", "echo", id) == id)',
  'self:call("/total", "add", $N, { undo = function() self:call("/total", "add", -$N) end })',
  'self:undo(function() self:sleep($T) trace(self, sum) end)',
  'self:after($T, "poke", $N)',
  'self:after($T, "hold", $N)',
  'local timer = self:every($T, "poke", $N) self:sleep($T) self:clear(timer)',
  "local had = self.state.pokes trace(self, self:wait(function() return self.state.pokes > had end, $T))",
  "self:shield(function() self:sleep($T) trace(self, 'shielded') end)",
  'if $N % 3 == 0 then trace(self, "undone") error { code = "gave_up" } end',
  "if $N % 3 == 0 and not self.state.renewed then self.state.renewed = true return self:renew($T) end",
}
local WITH_CHILDREN = {
  "local _ = $CHILD",
  "try(self, self.await, self, $CHILD)",
  "try(self, self.await, self, $CHILD, $T)",
  "try(self, self.all, self, { $CHILD, $CHILD })",
  "try(self, self.any, self, { $CHILD, $CHILD })",
  "local child = $CHILD self:sleep($T) self:cancel(child) trace(self, self:settle({ child })[1].ok)",
  "local child = $CHILD self:sleep($T) self:terminate(child)",
  'local child = $CHILD self:sleep($T) try(self, self.call, self, child, "poke", $N)',
}
local OPTIONS = { "nil", '{ place = "anywhere" }', "{ restart = { attempts = 1, backoff = $T } }" }

local function pick(list) return list[math.random(#list)] end

local function statement(level)
  local text = pick(level < LEVELS and math.random(2) == 1 and WITH_CHILDREN or ALONE)
  text = text:gsub("%$CHILD", function()
    local name = ('"work%d:%d" .. tostring(self.state.renewed)'):format(level + 1, math.random(1e9))
    return ("self:spawn(%s, $T, %s)"):format(name, pick(OPTIONS))
  end)
  return (text:gsub("%$(%u)", function(kind)
    return kind == "N" and math.random(10000) or ('"%dms"'):format(math.random(1e5, 1e6))
  end))
end

---Draws on math.random. The root is "work1", and its input a duration.
---@return string source
return function()
  local lines = { COMMON }
  for level = 1, LEVELS do
    table.insert(lines, ('define("work%d").run = function(self, nap) local sum = 0'):format(level))
    table.insert(lines, "  self:sleep(nap)")
    for _ = 1, STATEMENTS do table.insert(lines, "  do " .. statement(level) .. " end") end
    table.insert(lines, "  return sum\nend")
  end
  return table.concat(lines, "\n")
end
