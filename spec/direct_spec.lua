-- From its second call on, a task calls an idle neighbour directly. A full mailbox is
-- taken several messages to a turn. Nothing may tell either from the usual way.
local modes = require "spec.support.modes"
local server = require "spec.support.server"

local CALLEE = [[
  local callee = stemma.process("callee")
  function callee.on:add(n)
    self.state.total = (self.state.total or 0) + n
    return self.state.total
  end
  function callee.on:echo(value) return value end
  function callee.on:refuse(n)
    self:send(self.sender, "note", "from a step that raised")
    error { code = "refused", n = n }
  end
  function callee.on:slow(value) self:sleep(1) return value end
  function callee.on:tell(line) self:send(self.sender, "note", line) end
  function callee.on:last() self:finish() return "bye" end
  function callee.on:spoil(order) order.lines[1].count = 0 return order.lines[1].count end
  function callee.on:who() return self.sender end
  function callee.on:json(value) return stemma.json.encode(value) end
  function main.on:note(line) self.state[#self.state + 1] = line end
  local function warm(self)
    local it = self:spawn("callee:it")
    for _ = 1, 40 do self:call(it, "add", 1) end
    return it
  end
]]

local LIMITS = { message_bytes = 1000, message_levels = 4 }

for _, durable in ipairs { true, false } do
  local function run(deploy, body, limits)
    local node = deploy(CALLEE .. ([[
      local driver = stemma.process("driver", { durable = %s })
      driver.on.note = main.on.note
      function main:run() return self:await(self:spawn("driver")) end
      function driver:run() local it = warm(self) %s end
    ]]):format(durable, body), limits)
    -- What is memory only would be lost in a crash.
    node.crashes = node.crashes and durable
    return node:main()
  end

  modes.describe(durable and "a run of durable calls" or "a run of calls in memory", function(deploy)
    it("goes on past a failure, a wait and a missing handler, up to the callee's end", function()
      local seen = run(deploy, [[
        local seen = {}
        for _, name in ipairs { "refuse", "slow", "unheard", "who", "last" } do
          self:call(it, "add", 1)
          local ok, value = pcall(self.call, self, it, name, 7)
          seen[name] = ok and value or value.code
        end
        seen.after = raised(self.call, self, it, "add", 1).code
        seen.notes, seen.elapsed = #self.state, elapsed(self)
        return seen
      ]])
      assert.are.same({
        refuse = "refused", slow = 7, unheard = "no_handler", who = "/main/driver:_1", last = "bye",
        after = "ended", notes = 0, elapsed = 1,
      }, seen)
    end)

    it("keeps the order of what each side sends", function()
      assert.are.same({ 45, { "first" } }, run(deploy, [[
        self:send(it, "add", 5)
        local total = self:call(it, "add", 0)
        self:call(it, "add", 0)
        self:call(it, "tell", "first")
        return { total, self.state }
      ]]))
    end)

    it("copies its payloads", function()
      local seen = run(deploy, [[
        local order = { lines = { { count = 2 } } }
        self.state.kept = { list = stemma.list(), map = {}, items = { 1.0, "two", stemma.null, { false } } }
        local holes, wide = { 1, nil, 3, x = true }, {}
        for i = 1, 100 do wide["k" .. i] = i end
        return {
          self:call(it, "spoil", order), order.lines[1].count, self:call(it, "json", self.state.kept),
          self:call(it, "echo", holes), self:call(it, "echo", wide).k100,
        }
      ]])
      local json = '{"items":[1.0,"two",null,[false]],"list":[],"map":{}}'
      assert.are.same({ 0, 2, json, { 1, nil, 3, x = true }, 100 }, seen)
    end)

    it("refuses what is no value, or past a limit, before the callee hears of it", function()
      local seen = run(deploy, [[
        local ring, codes = {}, {}
        ring.next = ring
        local long = ("x"):rep(600)
        for i, payload in ipairs {
          { f = print }, { [{}] = 1 }, { setmetatable({}, {}) }, ring,
          { a = long, b = long }, { [long] = 1, [long .. "y"] = 2 }, { { { { {} } } } },
        } do
          codes[i] = raised(self.call, self, it, "add", payload).code
        end
        return { codes, self:call(it, "add", 0) }
      ]], LIMITS)
      local bad = "bad_value"
      assert.are.same({ { bad, bad, bad, bad, "limit", "limit", "limit" }, 40 }, seen)
    end)

    it("gives each step the whole of its limit on memory", function()
      assert.are.equal(20, run(deploy, [[
        local kept = {}
        for i = 1, 20 do
          kept[i] = ("x"):rep(300000) .. i
          self:call(it, "add", 1)
        end
        return #kept
      ]], { step_bytes = 2 << 20 }))
    end)

    it("holds the callee, not the caller, to the memory that a payload unfolds to", function()
      local seen = run(deploy, [[
        local many, empty = {}, {}
        for i = 1, 25000 do many[i] = empty end
        self:call(it, "add", 1)
        local err = raised(self.call, self, it, "who", many)
        return { err.code, err.source }
      ]], { step_bytes = 1 << 20 })
      assert.are.same({ "limit", "/main/driver:_1/callee:it" }, seen)
    end)
  end)
end

modes.describe("a run of durable calls", function(deploy)
  local LOOP = CALLEE .. [[
    function main:run()
      local it, sum = warm(self), 0
      for round = 1, 10 do
        local total = self:call(it, "add", 1)
        self.state.round, sum = round, sum + math.random(1000)
        if round == 7 then %s end
        self.state.total, self.state.sum = total, sum
      end
      self:sleep(1)
      return { self.state.total, self.state.sum == sum }
    end
  ]]

  it("stalls before the step with a bug, and goes on from there once that is mended", function()
    local node = deploy(LOOP:format 'error "bug"')
    node:start("/main")
    node.kit:restart()
    local stalled = node:inspect("/main")
    assert.are.same({ "stalled", 6, 46 }, { stalled.status, stalled.state.round, stalled.state.total })
    node:script(LOOP:format "")
    assert.are.same({ "/main" }, node:upgrade("main").moved)
    assert.are.same({ 50, true }, node:result("/main"))
  end)

  it("has each step in the histories of both", function()
    local node = deploy(LOOP:format "")
    node:start("/main")
    node.kit:restart()
    assert.are.same({ 51, 50 }, { #node:history("/main"), #node:history("/main/callee:it") })
    assert.are.same({ 50, true }, node:result("/main"))
  end)

  it("lets the caller's own mail in between", function()
    local node = deploy(CALLEE .. [[
      local pest = stemma.process("pest")
      function pest:run() self:send(self.parent, "note", "stop") end
      function main:run()
        local it = warm(self)
        self:spawn("pest")
        repeat self:call(it, "add", 1) until self.state[1]
        return self.state[1]
      end
    ]])
    assert.are.equal("stop", node:main())
  end)

  it("does not get into a private process", function()
    local node = deploy(CALLEE .. [[
      local vault = stemma.process("vault", { private = true })
      function vault.on:open() return warm(self).path end
      function main:run()
        local inner = self:call(self:spawn("vault"), "open")
        warm(self)
        return raised(self.call, self, inner, "add", 1).code
      end
    ]])
    assert.are.equal("refused", node:main())
  end)
end)

describe("a watch that begins in the middle of a run of calls in memory", function()
  it("shows each step with its payload", function()
    local running <close> = server.start {}
    local client <close> = running:client()
    client:deploy { ["busy.lua"] = [[
      local stemma = require "stemma"
      local caller, callee = stemma.process("caller", { durable = false }), stemma.process("callee")
      function callee.on:take() for _ = 1, 20000 do end end
      function caller:run()
        local it = self:spawn("callee:it")
        while true do self:call(it, "take", { n = 1 }) end
      end
    ]] }
    local path = client:start("/caller") .. "/callee:it"
    client:call(path, "take")
    client:watch(path)
    local steps = server.eventually(function()
      local found = client:watch(path, { after = 0, limit = 3 })
      return #found == 3 and found
    end)
    for _, change in ipairs(steps) do assert.are.same({ n = 1 }, change.step.payload) end
  end)
end)

modes.describe("a run of one-way messages", function(deploy)
  it("is a step for each, whether it returns, raises, waits, sends or finishes", function()
    local node = deploy [[
      local sink = stemma.process("sink")
      function sink.on:add(n)
        self.state.total = (self.state.total or 0) + n
        if n == 100 then error { code = "refused" } end
        if n == 110 then self:sleep(1) end
        if n == 120 then note(self, self.state.total) end
        if n == 130 then self:send(self.sender, "heard", self.state.total) end
        if n == 140 then self.state.drawn = math.random(1 << 40) end
        if n == 150 then self:sleep(1) end
        if n == 160 then self:finish(self.state.total) end
      end
      function main.on:heard(total) self.state.heard = total end
      function main:run()
        local it = self:spawn("sink:it")
        for n = 1, 200 do self:send(it, "add", n) end
        return { self:await(it), self.state.heard }
      end
    ]]
    local function total(n) return n * (n + 1) // 2 - 100 end
    node:start("/main")
    node:advance(1)
    local faults = node:faults("/main/sink:it")
    assert.are.same({ 1, 100 }, { #faults, faults[1].payload })
    local drawn = node:state("/main/sink:it").drawn
    node.kit:restart()
    assert.are.same({ total(160), total(130) }, node:result("/main"))
    assert.are.same({ total(120) }, node:notes())
    assert.are.equal(drawn, node:state("/main/sink:it").drawn)
  end)

  it("wakes a waiter as soon as its predicate holds", function()
    local node = deploy [[
      function main.on:set(n) self.state.n = n end
      function main:run()
        for n = 1, 200 do self:send(self.path, "set", n) end
        return self:wait(function() return self.state.n == 150 end, 1)
      end
    ]]
    assert.is_true(node:main())
  end)
end)

-- A function that only reads `self` gets a quicker one, which a write would spoil for every instance.
describe("self", function()
  it("cannot be written to by any way round", function()
    local ways = {
      "self.send = 1",
      "local key = 'send' self[key] = 1",
      "self[1] = 1",
      "local alias = self alias.send = 1",
      "(function() self.send = 1 end)()",
      "(function() return function() self.send = 1 end end)()()",
      "local box = { self } box[1].send = 1",
      "local box = { it = self } box.it.send = 1",
      "local box, key = {}, 'it' box[key] = self box.it.send = 1",
      "local box = {} box[1] = self box[1].send = 1",
      "local alias = self or 1 alias.send = 1",
      "self:helper()",
      "local _ = spoiler[self]",
      "setmetatable({}, events)[self] = 1",
      "local _ = spoiler + self",
      "local _ = self + spoiler",
      "local _ = spoiler < self",
      "local _ = self <= spoiler",
      "local _ = spoiler == self",
    }
    local lines = { [[
      local p = require("stemma").process("p")
      function p:helper() self.send = 1 end
      local events = {}
      local function spoil(a, b) (getmetatable(a) == events and b or a).send = 1 end
      for name in ("index newindex add lt le eq"):gmatch "%a+" do events["__" .. name] = spoil end
      local spoiler = setmetatable({}, events)
      function p.on:intact() return type(self.send) end
    ]] }
    for i, way in ipairs(ways) do lines[i + 1] = ("function p.on:way%d() %s end"):format(i, way) end
    local node = require("stemma.testing").new()
    finally(function() node:close() end)
    node:deploy { ["p.lua"] = table.concat(lines, "\n") }
    node:start("/p")
    for i, way in ipairs(ways) do
      local ok, err = pcall(node.call, node, "/p", "way" .. i)
      assert.is_false(ok, way)
      assert.matches("cannot be assigned", err.message, way)
    end
    assert.are.equal("function", node:call("/p", "intact"))
  end)
end)
