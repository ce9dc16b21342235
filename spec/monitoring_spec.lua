local modes = require "spec.support.modes"

-- Instances of these processes do as they are told. `gate` and `lens` have the hooks that the others lack.
local TREE = [[
  local function define(process)
    function process:init() self.state.seen = stemma.list() end
    function process:run()
      self:wait(function() return self.state.fate end)
      if self.state.fate == "bug" then error("a bug") end
      error { code = "down" }
    end
    function process.on:spawn(plan) return self:spawn(plan[1], nil, plan[2]).path end
    function process.on:report(values) self:report(values) end
    function process.on:count(plan) self:count(plan[1], plan[2]) end
    function process.on:emit(plan) self:emit(plan[1], plan[2]) end
    function process.on:observe(plan) self:observe(plan[1], plan[2]) end
    function process.on:summary(path) return self:summary(path) end
    function process.on:set(fields) for key, value in pairs(fields) do self.state[key] = value end end
    function process.on:finish() self:finish() end
    function process.on:undone()
      self:report { n = 9 } self:count("n") self:emit("n")
      error { code = "undone" }
    end
    return process
  end
  define(main)
  define(stemma.process("vault", { private = true }))
  define(stemma.process("gate")).when.event = function(self, event)
    if self.state.slow then self:sleep(self.state.slow) end
    if self.state.broken then error { code = "broken" } end
    table.insert(self.state.seen, event)
    if event.name == self.state.stop then return false end
  end
  define(stemma.process("lens")).when.summary = function(self, summary)
    local mode, weight = self.state.mode, summary.values.weight
    if mode == "same" then return summary end
    if mode == "mean" then
      return { values = { mean = weight and weight.sum / weight.count }, counts = summary.counts }
    end
    if mode == "write" then self.state.mode = "same" end
    if mode == "send" then self:send("/trace", "note", "sent") end
    return mode == "nonsense" and { values = { x = { 1.5 } } }
  end
]]

local AWAY, FLEETING = { place = "anywhere" }, { durable = false }

-- Makes each instance on the way to this path that is not there yet. The options are for the last.
local function grow(node, path, options)
  local parent, segment = path:match("^(.*)/([^/]+)$")
  if pcall(node.inspect, node, path) then return path end
  if parent == "" then return node:start(path) end
  return node:call(grow(node, parent), "spawn", { segment, options })
end

local function figures(sum, min, max, count) return { sum = sum, min = min, max = max, count = count } end

local function names(node, path)
  local seen = {}
  for i, event in ipairs(node:state(path).seen) do seen[i] = event.name end
  return seen
end

modes.describe("a roll-up", function(deploy)
  local node
  before_each(function() node = deploy(TREE) end)

  it("has figures of numbers and counts of strings, its top included", function()
    node:call(grow(node, "/main"), "report", { weight = 5, stage = "packing" })
    node:call(grow(node, "/main/main:a", AWAY), "report", { weight = -2, stage = "packing", late = true })
    node:call(grow(node, "/main/main:a/gate:1"), "report", { weight = 0.5, stage = "done" })
    local whole = {
      values = { weight = figures(3.5, -2, 5, 3), stage = { packing = 2, done = 1 }, late = { ["true"] = 1 } },
      counts = {},
      instances = {
        total = 3, by_status = { running = 3 }, by_process = { main = 2, gate = 1 },
        by_version = { ["main@1"] = 2, ["gate@1"] = 1 },
      },
    }
    assert.are.same(whole, node:summary("/main"))
    assert.are.same(whole, node:call(grow(node, "/main:other"), "summary", "/main"))
    assert.are.same(figures(-1.5, -2, 0.5, 2), node:summary("/main/main:a").values.weight)
  end)

  it("of / is of every root", function()
    for i = 1, 5 do node:call(grow(node, "/main:" .. i), "report", { n = i }) end
    assert.are.same(figures(15, 1, 5, 5), node:summary("/").values.n)
    assert.are.same({ main = 5, trace = 1 }, node:call("/main:1", "summary", "/").instances.by_process)
  end)

  it("has only the latest report of each instance, and keeps no trace of the earlier", function()
    node:call(grow(node, "/main/main:a"), "report", { n = 1 })
    node:call(grow(node, "/main/main:b"), "report", { n = 1e30, old = "x" })
    node:call("/main/main:b", "report", { n = 2 })
    assert.are.same({ n = figures(3, 1, 2, 2) }, node:summary("/").values)
    assert.are.equal("integer", math.type(node:summary("/").values.n.sum))
    node:call("/main/main:b", "report", {})
    assert.are.same({ n = figures(1, 1, 1, 1) }, node:summary("/").values)
  end)

  for _, how in ipairs { "finish", "failure", "cancel", "terminate" } do
    it("loses the values of a subtree that ends by " .. how .. ", and keeps its counts", function()
      for _, path in ipairs { grow(node, "/main/main:a"), grow(node, "/main/main:a/main:b", AWAY) } do
        node:call(path, "report", { n = 1 })
        node:call(path, "count", { "shipped" })
        node:call(path, "count", { "shipped", 10 })
      end
      if how == "finish" then node:call("/main/main:a", "finish") end
      if how == "failure" then node:call("/main/main:a", "set", { fate = how }) end
      if how == "cancel" or how == "terminate" then node[how](node, "/main/main:a") end
      for path, total in pairs { ["/main/main:a"] = 0, ["/main"] = 1, ["/"] = 2 } do
        local summary = node:summary(path)
        assert.are.same({ {}, { shipped = 22 }, total }, { summary.values, summary.counts, summary.instances.total })
      end
      node:terminate("/main")
      node:advance("8d")
      assert.are.same({ shipped = 22 }, node:summary("/").counts)
    end)
  end

  it("has nothing of a step that was undone", function()
    grow(node, "/gate/main:1")
    assert.are.equal("undone", node:error_of("call", "/gate/main:1", "undone").code)
    assert.are.same({ {}, {}, {} }, { node:summary("/").values, node:summary("/").counts, names(node, "/gate") })
  end)

  it("follows statuses", function()
    grow(node, "/main/main:a/main:b")
    node:call(grow(node, "/main/main:c"), "set", { fate = "bug" })
    node:suspend("/main/main:a")
    grow(node, "/main/gate:1")
    assert.are.same({ running = 2, suspended = 2, stalled = 1 }, node:summary("/main").instances.by_status)
    node:resume("/main/main:a")
    assert.are.same({ running = 4, stalled = 1 }, node:summary("/main").instances.by_status)
  end)

  it("follows upgrades, with the values whole", function()
    node:call(grow(node, "/main/main:a"), "report", { n = 1 })
    grow(node, "/main/main:b")
    node:script(TREE .. "-- changed")
    grow(node, "/main/main:c")
    assert.are.same({ ["main@1"] = 3, ["main@2"] = 1 }, node:summary("/main").instances.by_version)
    node:upgrade("main")
    assert.are.same({ ["main@2"] = 4, ["trace@1"] = 1 }, node:summary("/").instances.by_version)
    assert.are.same({ n = figures(1, 1, 1, 1) }, node:summary("/").values)
  end)

  it("loses the values of an instance that restarts, and keeps its counts", function()
    local child = grow(node, "/main/main:a", { restart = { attempts = 1, backoff = 1 } })
    node:call(child, "report", { n = 1 })
    node:call(child, "count", { "tries" })
    node:call(child, "set", { fate = "failure" })
    node:advance(2)
    local summary = node:summary("/main")
    assert.are.same({ {}, { tries = 1 }, 2 }, { summary.values, summary.counts, summary.instances.total })
  end)

  it("is refused of what is missing or private", function()
    grow(node, "/vault/main:1")
    assert.are.equal("not_found", node:error_of("summary", "/main").code)
    assert.are.equal("refused", node:error_of("call", grow(node, "/main"), "summary", "/vault/main:1").code)
    assert.are.equal("refused", node:error_of("call", "/main", "observe", { "/vault/main:1" }).code)
    assert.are.equal(2, node:call("/main", "summary", "/vault").instances.total)
  end)

  it("takes only finite numbers, booleans and short text", function()
    grow(node, "/main")
    for _, values in ipairs { { n = {} }, { n = 1 / 0 }, { n = ("x"):rep(256) }, { 1 } } do
      assert.are.equal("bad_value", node:error_of("call", "/main", "report", values).code)
    end
    assert.are.equal("bad_value", node:error_of("call", "/main", "count", { "n", "1" }).code)
  end)
end)

modes.describe("when:summary", function(deploy)
  local node
  before_each(function()
    node = deploy(TREE)
    for name, weight in pairs { a = 1, b = 4 } do
      node:call(grow(node, "/main/lens:1/main:" .. name), "report", { weight = weight })
      node:call("/main/lens:1/main:" .. name, "count", { "shipped" })
    end
  end)

  local function above(mode)
    node:call("/main/lens:1", "set", { mode = mode })
    local summary = node:summary("/main")
    return { summary.values, summary.counts, summary.instances.total }
  end

  local WHOLE = { { weight = figures(5, 1, 4, 2) }, { shipped = 2 }, 4 }

  it("decides what goes further up, anew whenever the state changes", function()
    assert.are.same({ {}, {}, 4 }, above("hide"))
    assert.are.same(WHOLE[1], node:summary("/main/lens:1").values)
    assert.are.same({ { mean = figures(2.5, 2.5, 2.5, 1) }, { shipped = 2 }, 4 }, above("mean"))
    assert.are.same(WHOLE, above("same"))
  end)

  it("keeps counts hidden after its instance has ended", function()
    node:cancel("/main/lens:1")
    assert.are.same({}, node:summary("/").counts)
  end)

  for _, mode in ipairs { "write", "send", "nonsense" } do
    it("changes nothing, and is passed over, when it tries to " .. mode, function()
      assert.are.same(WHOLE, above(mode))
      assert.are.same({ mode, {} }, { node:state("/main/lens:1").mode, node:notes() })
    end)
  end

  it("also speaks for an instance that has stalled in the first step of run", function()
    node:script [[
      function main:init() self:report { secret = 1 } end
      function main:run() error("a bug") end
      function main.when:summary() return false end
    ]]
    assert.are.equal("stalled", node:status(node:start("/main:new")))
    assert.are.same({}, node:summary("/").values)
  end)

  it("also speaks for an instance that finishes in init", function()
    node:script [[
      function main:init() self:count("open") self:count("secret") self:finish() end
      function main.when:summary(summary) return { counts = { open = summary.counts.open } } end
    ]]
    node:start("/main:new")
    assert.are.same({ open = 1 }, node:summary("/").counts)
  end)

  it("is not asked between a failure and the next init, and its last word stands", function()
    node:script [[
      local child = stemma.process("child")
      function main:init() self:spawn("child:1", nil, { restart = { attempts = 1, backoff = 1 } }) end
      function main.when:ended() end
      function child:init()
        assert(elapsed(self) < 1, "a bug")
        self.state.shown = "open"
      end
      function child:run()
        self:count("open") self:count("secret")
        self:sleep(0.001)
        self:count("open")
        self:sleep(0.001)
        error { code = "down" }
      end
      function child.when:summary(summary) return { counts = { [self.state.shown] = summary.counts.open } } end
    ]]
    node:start("/main:new")
    node:advance(2)
    assert.are.equal("stalled", node:status("/main:new/child:1"))
    assert.are.same({ open = 2 }, node:summary("/main:new").counts)
    node:terminate("/main:new/child:1")
    assert.are.same({ open = 2 }, node:summary("/main:new").counts)
  end)
end)

modes.describe("an event", function(deploy)
  local TOP, MIDDLE, LEAF = "/gate", "/gate/main:1/gate:1", "/gate/main:1/gate:1/gate:1"
  local node
  before_each(function()
    node = deploy(TREE)
    grow(node, MIDDLE, AWAY)
    grow(node, LEAF)
  end)

  it("reaches every ancestor, past those with no hook, and not its source", function()
    node:call(LEAF, "emit", { "alarm", { level = 7 } })
    local seen = { { source = LEAF, name = "alarm", payload = { level = 7 } } }
    assert.are.same({ seen, seen, {} }, { node:state(TOP).seen, node:state(MIDDLE).seen, names(node, LEAF) })
  end)

  it("goes on only when the nearer hook has returned, and not if that returns false", function()
    node:call(MIDDLE, "set", { slow = 5, stop = "noise" })
    for _, name in ipairs { "first", "noise", "last" } do node:call(LEAF, "emit", { name }) end
    assert.are.same({}, names(node, TOP))
    node:advance(15)
    assert.are.same({ { "first", "last" }, { "first", "noise", "last" } }, { names(node, TOP), names(node, MIDDLE) })
  end)

  it("goes on past a hook that raises, and not again when that fault is redelivered", function()
    node:call(MIDDLE, "set", { broken = true })
    node:call(LEAF, "emit", { "alarm" })
    node:call(MIDDLE, "set", { broken = false })
    node:redeliver(MIDDLE)
    assert.are.same({ { "alarm" }, { "alarm" } }, { names(node, TOP), names(node, MIDDLE) })
  end)

  it("waits at a suspended ancestor, behind its other messages", function()
    node:suspend(MIDDLE)
    node:resume(LEAF)
    node:call(LEAF, "emit", { "noise" })
    node:send(MIDDLE, "set", { stop = "noise" })
    node:resume(MIDDLE)
    assert.are.same({ {}, { "noise" } }, { names(node, TOP), names(node, MIDDLE) })
  end)

  for _, how in ipairs { "cancel", "terminate" } do
    it("goes on past an ancestor whose hook is cut short by " .. how, function()
      node:call(MIDDLE, "set", { slow = 5 })
      for _, name in ipairs { "first", "second" } do node:call(LEAF, "emit", { name }) end
      node[how](node, MIDDLE)
      node:advance(10)
      local seen = names(node, TOP)
      table.sort(seen)
      assert.are.same({ "first", "second" }, seen)
    end)
  end

  it("reaches an observer once if the observed emits it or passes it on, and goes no further there", function()
    local observer = grow(node, "/gate:other/gate:1")
    for _ = 1, 2 do node:call(observer, "observe", { MIDDLE }) end
    node:call(MIDDLE, "set", { stop = "noise" })
    for _, name in ipairs { "noise", "alarm" } do node:call(LEAF, "emit", { name }) end
    node:call(MIDDLE, "emit", { "own" })
    node:call("/gate/main:1", "emit", { "above" })
    assert.are.same({ { "alarm", "own" }, {} }, { names(node, observer), names(node, "/gate:other") })
  end)

  it("reaches a parent once, also if that observes its child", function()
    node:call(MIDDLE, "observe", { LEAF })
    node:call(LEAF, "emit", { "alarm" })
    assert.are.same({ { "alarm" }, { "alarm" } }, { names(node, TOP), names(node, MIDDLE) })
  end)

  it("reaches an observer of / from any root", function()
    node:call(grow(node, "/gate:other"), "observe", { "/" })
    node:call(LEAF, "emit", { "alarm" })
    node:call(grow(node, "/main"), "emit", { "own" })
    assert.are.same({ "alarm", "own" }, names(node, "/gate:other"))
  end)

  it("does not reach a later instance at an observer's path, nor come from one at the observed's", function()
    for _, path in ipairs { "/main/gate:a", "/main/gate:b" } do node:call(grow(node, path), "observe", { LEAF }) end
    node:terminate("/main/gate:a")
    node:call("/main", "spawn", { "gate:a" })
    node:call(LEAF, "emit", { "old" })
    node:terminate(LEAF)
    assert.are.equal("ended", node:error_of("call", "/main/gate:a", "observe", { LEAF }).code)
    node:call(node:call(MIDDLE, "spawn", { "gate:1" }), "emit", { "new" })
    assert.are.same({ {}, { "old" } }, { names(node, "/main/gate:a"), names(node, "/main/gate:b") })
  end)

  for _, path in ipairs { MIDDLE, "/" } do
    it("named summary tells an observer of " .. path .. " of changes, at most once a period", function()
      node:call(grow(node, "/gate:other"), "observe", { path, { summary = "1m" } })
      for n = 1, 3 do node:call(LEAF, "report", { n = n }) end
      node:advance("1h")
      local seen = node:state("/gate:other").seen
      assert.are.equal(2, #seen)
      assert.are.same({ source = path, name = "summary", payload = node:summary(path) }, seen[2])
      assert.are.equal(3, seen[2].payload.values.n.sum)
    end)
  end
end)

modes.describe_uncrashed("memory-only instances", function(deploy)
  local function work(node, path)
    node:call(path, "report", { n = 1 })
    node:call(path, "count", { "shipped" })
  end

  it("are in the roll-ups until they are lost, and their counts after that", function()
    local node = deploy(TREE)
    work(node, grow(node, "/gate/main:a", FLEETING))
    work(node, grow(node, "/gate/main:a/main:b", AWAY))
    work(node, node:call("/gate", "spawn", { "/main", FLEETING }))
    node:call("/gate/main:a/main:b", "emit", { "alarm" })
    assert.are.same({ figures(3, 1, 1, 3), { "alarm" } }, { node:summary("/").values.n, names(node, "/gate") })
    node:restart()
    for path, shipped in pairs { ["/gate"] = 2, ["/"] = 3 } do
      local summary = node:summary(path)
      assert.are.same({ {}, { shipped = shipped } }, { summary.values, summary.counts })
      assert.is_nil(summary.instances.by_process.main)
    end
  end)

  it("leave no trace when they are lost with a durable instance waiting for them", function()
    local node = deploy(TREE)
    node:call(grow(node, "/gate"), "spawn", { "/main", FLEETING })
    node:call("/gate", "observe", { "/main" })
    node:restart()
    assert.are.same({ gate = 1, trace = 1 }, node:summary("/").instances.by_process)
  end)
end)

modes.describe_once("monitoring in bulk", function(deploy)
  local function size_and_sum(map)
    local size, sum = 0, 0
    for _, amount in pairs(map) do size, sum = size + 1, sum + (tonumber(amount) or amount.count) end
    return { size, sum }
  end

  it("counts strings and names past the thousandth as (other), and takes them all back", function()
    local node = deploy [[
      function main:init() for i = 1, 1500 do self:spawn("leaf:" .. i) end end
      function main.on:thin() for i = 1, 1500, 2 do self:cancel(self.path .. "/leaf:" .. i) end end
      stemma.process("leaf").init = function(self)
        self:report { id = self.id }
        self:count("c" .. self.id)
      end
      local names = stemma.process("names")
      function names:init() for i = 1, 1500 do self:spawn("name:" .. i) end end
      stemma.process("name").init = function(self) self:report { [self.id] = 1 } end
    ]]
    local summary = node:summary(node:start("/main"))
    assert.are.same({ 1001, 1500 }, size_and_sum(summary.values.id))
    assert.are.same({ 1001, 1500 }, size_and_sum(summary.counts))
    assert.are.equal(500, summary.values.id["(other)"])
    node:call("/main", "thin")
    assert.are.equal(750, size_and_sum(node:summary("/").values.id)[2])
    node:cancel("/main")
    assert.are.same({ 1001, 1500 }, size_and_sum(node:summary(node:start("/names")).values))
    node:cancel("/names")
    assert.are.same({}, node:summary("/").values)
    assert.are.equal(1500, size_and_sum(node:summary("/").counts)[2])
  end)

  it("is not starved by an instance that always has mail", function()
    local node = deploy [[
      function main:run()
        self:send(self.path, "spin")
        self:spawn("leaf")
        self:wait(function() return self.state.heard end)
        repeat until self:summary(self.path).values.n
        return "both"
      end
      function main.on:spin() self:send(self.path, "spin") end
      function main.when:event() self.state.heard = true end
      stemma.process("leaf").init = function(self) self:emit("up") self:report { n = 1 } end
    ]]
    assert.are.equal("both", node:main())
  end)
end)
