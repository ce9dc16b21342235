-- Situations in which several rules meet, and in which runtimes of this kind are known to go wrong.
local files = require "spec.support.files"
local modes = require "spec.support.modes"
local shell = require "spec.support.shell"
local stemma = require "stemma"

local function stream(deploy, count)
  it("of " .. count .. " neither starves renew nor loses a message or a parked handler to it", function()
    local node = deploy [[
      function main:init() self.state.items, self.state.rounds = {}, 0 end
      function main:run()
        local had = #self.state.items
        self:wait(function() return #self.state.items > had end)
        self.state.rounds = self.state.rounds + 1
        return self:renew()
      end
      function main.on:add(item) table.insert(self.state.items, item) end
      function main.on:park()
        self:wait(function() return self.state.open end)
        return #self.state.items
      end
      function main.on:open() self.state.open = true end
      local sender = stemma.process("sender")
      function sender:run(count) for i = 1, count do self:send("/main", "add", i) end end
    ]]
    local parked = node:ask(node:start("/main"), "park")
    node:result(node:start("sender", count))
    node:restart()
    node:send("/main", "open")
    assert.are.equal(count, node:result(parked))
    assert.are.same(modes.sequence(count), node:state("/main").items)
    assert.are.equal(count, node:state("/main").rounds)
  end)
end

modes.describe_once("a stream", function(deploy) stream(deploy, 1000) end)
modes.describe("a stream", function(deploy) stream(deploy, 50) end)

modes.describe("undos that wait", function(deploy)
  it("run to their end, once each, through a second cancel and a crash", function()
    local node = deploy [[
      function main:run()
        for _, name in ipairs { "older", "newer" } do
          self:undo(function()
            self:sleep(10)
            note(self, name)
          end)
        end
        self:sleep("1d")
      end
    ]]
    node:cancel(node:start("/main"))
    node:advance(5)
    node:cancel("/main")
    node:restart()
    node:advance(14)
    assert.are.same({ "ending", { "newer" } }, { node:status("/main"), node:notes() })
    node:advance(1)
    assert.are.same({ "cancelled", { "newer", "older" } }, { node:status("/main"), node:notes() })
  end)
end)

modes.describe("terminate, while children are being spawned,", function(deploy)
  it("ends the newest too, with their timers and callers, also after a crash", function()
    local node = deploy [[
      local label = stemma.process("label")
      function label:init() self:every(1, "tick") end
      function label.on:tick() note(self, self.path) end
      function label.on:print() self:sleep("1d") end
      local ship = stemma.process("ship")
      function ship:run()
        self:spawn("label:1", nil, { place = "anywhere" })
        self:sleep(0.5)
        for i = 2, math.maxinteger do
          self:spawn("label:" .. i, nil, { place = "anywhere" })
          if i == 20 then self:terminate(self.parent) end
          self:sleep(0)
        end
      end
      function main:init() self:spawn("ship:1", nil, { place = "anywhere" }) end
    ]]
    node:start("/main")
    local caller = node:ask("/main/ship:1/label:1", "print")
    node:advance(0.5)
    node:restart()
    node:advance(10)
    local rows = node:list("/main")
    assert.is_true(#rows >= 22)
    for _, row in ipairs(rows) do assert.are.equal("terminated", row.status, row.path) end
    assert.are.same({}, node:notes())
    assert.are.equal("ended", node:error_of("result", caller).code)
  end)
end)

describe("a change of clocks", function()
  local PROGRAM = [[
    local stemma = require "stemma"
    local main = stemma.process("main")
    function main:run(from)
      self:sleep { at = from }
      self.state = { daily = {}, cron = {}, last = self:now() }
      self:every("24h", "daily")
      self:every({ cron = "30 2 * * *", zone = "Europe/Paris" }, "cron")
      self:sleep("73h")
      return { daily = self.state.daily, cron = self.state.cron, hour = os.date("%H") }
    end
    function main.on:daily()
      table.insert(self.state.daily, math.floor(self:now() - self.state.last))
      self.state.last = self:now()
    end
    function main.on:cron() table.insert(self.state.cron, stemma.time.format(self:now(), "Europe/Paris")) end
  ]]
  -- The command line starts at the real date, so these are far ahead. Rules of the same form apply then.
  for from, cron in pairs {
    ["2086-03-29T12:00Z"] = { "03-30T02:30:00+01:00", "03-31T03:00:00+02:00", "04-01T02:30:00+02:00" },
    ["2086-10-25T12:00Z"] = { "10-26T02:30:00+02:00", "10-27T02:30:00+02:00", "10-28T02:30:00+01:00" },
  } do
    it("after " .. from .. " leaves an interval alone, and a cron timer once a day, whatever TZ is", function()
      local folder <close> = files.scratch()
      local file = folder:write("main.lua", PROGRAM)
      for i, moment in ipairs(cron) do cron[i] = "2086-" .. moment end
      for _, zone in ipairs { "TZ=UTC", "TZ=Pacific/Auckland" } do
        local input = stemma.json.encode(from)
        local done = shell.run { "env", zone, shell.STEMMA, "run", file, "main", input, "--virtual-time" }
        assert.are.equal(0, done.status, done.err)
        local expected = { daily = { 86400, 86400, 86400 }, cron = cron, hour = "13" }
        assert.are.same(expected, stemma.json.decode(done.out))
      end
    end)
  end
end)

modes.describe("an hour of missed ticks", function(deploy)
  for cause, miss in pairs {
    ["an outage"] = function(node) node:restart { downtime = "1h" } end,
    ["suspend"] = function(node)
      node:suspend("/main")
      node:advance("1h")
      assert.is_true(node:inspect("/main").mail <= 1)
      node:resume("/main")
    end,
    ["a handler that holds the turn"] = function(node)
      node:send("/main", "hold")
      node:advance("59m")
      assert.is_true(node:inspect("/main").mail <= 1)
      node:advance("1m")
    end,
  } do
    it("through " .. cause .. " is one late tick, and then the usual rhythm", function()
      local node = deploy [[
        function main:init() self:every("1s", "tick") end
        function main.on:tick() table.insert(self.state, elapsed(self)) end
        function main.on:hold() self:sleep("1h") end
      ]]
      node:start("/main")
      node:advance(1.5)
      miss(node)
      node:advance(2)
      assert.are.same({ 1, 3601.5, 3602, 3603 }, node:state("/main"))
    end)
  end
end)

modes.describe("a long sleep", function(deploy)
  local DUE = 60 * 86400
  local function almost_due()
    local node = deploy [[
      function main:run()
        self:sleep("60d")
        note(self, elapsed(self))
      end
    ]]
    node:start("/main")
    node:advance(DUE - 1)
    return node
  end

  it("ends once, and not early, if the wall clock steps back just before", function()
    local node = almost_due()
    node:set_time(node:now() - 3600)
    node:advance("2h")
    assert.are.equal(1, #node:notes())
    assert.is_true(node:notes()[1] >= DUE)
  end)

  it("ends at once if the wall clock steps past it", function()
    local node = almost_due()
    node:set_time(node:now() + 3600)
    assert.are.same({ DUE + 3599 }, node:notes())
  end)
end)

modes.describe_once("a child with restarts that makes a value of 17 MiB", function(deploy)
  for use, body in pairs {
    ["a spawn's input"] = 'self:spawn("idle", huge())',
    ["a reply"] = 'local _, err = pcall(self.call, self, self.path, "huge") error(err.code)',
    ["the input of renew"] = "return self:renew(huge())",
    ["its result"] = "return huge()",
  } do
    it("as " .. use .. " meets limit each time, and stalls when they run out", function()
      local node = deploy([[
        local function huge() return ("x"):rep(17 << 20) end
        local child = stemma.process("child")
        function child.on:huge()
          self.state.touched = true
          return huge()
        end
        function child:run()
          note(self, "began")
          self:send("/trace", "note", self.state.touched)
          ]] .. body .. [[

        end
        function main:init() self:spawn("child:c", nil, { restart = { attempts = 3 } }) end
      ]])
      node:start("/main")
      node:advance("1d")
      local child = node:inspect("/main/child:c")
      assert.are.same({ "stalled", {} }, { child.status, child.state })
      assert.matches("limit", child.error.code .. child.error.message)
      assert.are.same({ "began", "began", "began", "began" }, node:notes())
    end)
  end
end)

modes.describe("messages whose handlers run away", function(deploy)
  it("become faults that only redeliver runs again, and the next is handled", function()
    local node = deploy([[
      function main.on:hoard() local all = {} while true do all[#all + 1] = ("x"):rep(1 << 16) end end
      function main.on:spin() while true do pcall(function() while true do end end) end end
      function main.on:good() self.state.good = true end
    ]], { step_time = "50ms", step_bytes = 4 << 20 })
    local function faults()
      local seen = {}
      for i, fault in ipairs(node:faults()) do seen[i] = { fault.name, fault.error.code, fault.time } end
      return seen
    end
    local function at(time) return { { "hoard", "limit", time }, { "spin", "limit", time } } end
    node:start("/main")
    for _, name in ipairs { "hoard", "spin", "good" } do node:send("/main", name) end
    node:restart { downtime = 10 }
    assert.are.same({ { good = true }, at(modes.EPOCH) }, { node:state("/main"), faults() })
    assert.are.equal(2, node:redeliver("/main"))
    assert.are.same(at(modes.EPOCH + 10), faults())
  end)
end)
