local files = require "spec.support.files"
local modes = require "spec.support.modes"

local edit = files.edit

-- Line 3 is in the past of an instance that waits for `pay`, and line 5 in its future.
local ORDER = [[
  function main:run()
    self.state.price = 5
    self:call("/trace", "note", "reserved")
    self:wait(function() return self.state.paid end)
    return { "old", self.state.price, self.version }
  end
  function main.on:pay() self.state.paid = true end
  function main.query:version() return self.version end
]]
local FIXED = edit(ORDER, '"old"', '"new"')

local COUNTER = [[
  function main:init() self.state.euros = 0 end
  function main.on:add(n) self.state.euros = self.state.euros + n end
  function main.on:hold()
    self.state.euros = self.state.euros + 1
    self:wait(function() return self.state.open end)
    return self.state.euros
  end
  function main.on:open() self.state.open = true end
]]
local IN_CENTS = [[
  function main:init() self.state.cents = 0 end
  function main.on:add(n) self.state.cents = self.state.cents + 100 * n end
  function main.on:hold()
    self.state.cents = self.state.cents + 100
    self:wait(function() return self.state.open end)
    return self.state.cents
  end
  function main.on:open() self.state.open = true end
]]
local CONVERT = "function main.when:upgraded() self.state = { cents = 100 * self.state.euros } end"

local function version(node, path) return node:inspect(path or "/main").version end

-- Also holds a dry run to its word: it must foretell the answer, and change nothing.
local function upgrade(node, options)
  local before, dry = node:inspect("/main"), { dry_run = true }
  for name, value in pairs(options or {}) do dry[name] = value end
  local foretold = node:upgrade("main", dry)
  assert.are.same(before, node:inspect("/main"))
  assert.are.same(foretold, node:upgrade("main", options))
  return foretold, before
end

local function assert_moves(node, options)
  assert.are.same({ moved = { "/main" }, stayed = {} }, (upgrade(node, options)))
end

local function assert_stays(node, ...)
  local answer, before = upgrade(node)
  assert.are.same({ {}, 1, "/main" }, { answer.moved, #answer.stayed, answer.stayed[1].path })
  for _, pattern in ipairs { ... } do assert.matches(pattern, answer.stayed[1].reason) end
  assert.are.same(before, node:inspect("/main"))
end

local function started(deploy, old, new)
  local node = deploy(old)
  node:start("/main")
  node:script(new)
  return node
end

modes.describe("an upgrade of an instance that waits", function(deploy)
  it("brings it a fix to what has not happened yet, and repeats nothing", function()
    local node = started(deploy, ORDER, "\n\n" .. FIXED)
    assert_moves(node)
    node:send("/main", "pay")
    assert.are.same({ "new", 5, 2 }, node:result("/main"))
    assert.are.same({ "reserved" }, node:notes())
  end)

  for what, line in pairs {
    ["sends another payload"] = 'self:call("/trace", "note", "held")',
    ["calls another path"] = 'self:call("/trace:2", "note", "reserved")',
    ["does something more"] = 'self:send("/trace", "note", 1) self:call("/trace", "note", "reserved")',
    ["waits in another way"] = "self:sleep(1)",
    ["raises"] = 'error("a new bug")',
    ["never ends"] = "while true do end",
  } do
    it("leaves it, with the step, file and line, if the new code " .. what, function()
      local node = deploy(ORDER, { step_time = "20ms" })
      node:start("/main")
      node:script(edit(FIXED, 'self:call("/trace", "note", "reserved")', line))
      assert_stays(node, "step %d", "script%.lua:3")
      node:send("/main", "pay")
      assert.are.same({ "old", 5, 1 }, node:result("/main"))
      assert.are.same({ "reserved" }, node:notes())
    end)
  end

  it("leaves it if the new code reaches another state, unless upgraded makes that of the old", function()
    local dearer = edit(FIXED, "price = 5", "price = 500")
    local node = started(deploy, ORDER, dearer)
    assert_stays(node, "state")
    node:script(dearer .. "function main.when:upgraded() self.state.price = self.state.price * 10 end")
    assert_stays(node, "state")
    node:script(dearer .. "function main.when:upgraded() self.state.price = self.state.price * 100 end")
    assert_moves(node)
    node:send("/main", "pay")
    assert.are.same({ "new", 500, 4 }, node:result("/main"))
  end)

  it("converts first the snapshot at which its history starts", function()
    local node = deploy(COUNTER .. [[
      local feeder = stemma.process("feeder")
      function feeder:run() for _ = 1, 1000 do self:call("/main", "add", 1) end end
    ]])
    node:start("/main")
    node:result(node:start("feeder"))
    local holder = node:ask("/main", "hold")
    node:call("/main", "add", 2)
    node:script(IN_CENTS .. CONVERT)
    assert_moves(node)
    node:send("/main", "open")
    assert.are.equal(100300, node:result(holder))
  end)

  it("keeps its ids, random numbers, sleep, children and undos", function()
    local source = [[
      function main:run()
        local drawn = self:uuid() .. math.random()
        note(self, drawn)
        self:undo(function() note(self, { "old undo", drawn, elapsed(self) }) end)
        local child = self:spawn("nap:n", { sleep = 20, value = "rested" })
        self:sleep(10)
        error { code = self:await(child) }
      end
    ]]
    local node = started(deploy, source, edit(source, "old undo", "new undo"))
    node:advance(5)
    assert_moves(node)
    assert.are.equal("rested", node:error_of("result", "/main").code)
    assert.are.same({ "new undo", node:notes()[1], 20 }, node:notes()[2])
  end)

  for place, source in pairs {
    run = 'function main:run() note(self, "once") return BUG end',
    init = 'function main:init() self.state.x = BUG end function main:run() note(self, "once") return 7 end',
  } do
    it("tries again the step of " .. place .. " on which it has stalled", function()
      local node = started(deploy, edit(source, "BUG", "nil + 1"), edit(source, "BUG", "7"))
      assert.are.equal("stalled", node:status("/main"))
      assert_moves(node)
      assert.are.same({ 7, { "once" } }, { node:result("/main"), node:notes() })
    end)
  end

  it("mends an undo on which it has stalled", function()
    local source = "function main:run() self:undo(function() note(self, nil + 1) end) self:sleep(9) end"
    local node = started(deploy, source, edit(source, "nil + 1", '"undone"'))
    node:cancel("/main")
    assert_moves(node)
    assert.are.same({ "cancelled", { "undone" } }, { node:status("/main"), node:notes() })
  end)

  it("leaves an order that a new first child would change, which then completes as it began", function()
    local source = [[
      function main:run()
        self:await(self:spawn("nap", { sleep = 1 }))
        self:wait(function() return self.state.paid end)
        return self.version
      end
      function main.on:pay() self.state.paid = true end
    ]]
    local node = started(deploy, source, edit(source, "self:await", 'self:spawn("idle") self:await'))
    node:advance(1)
    node:restart()
    assert_stays(node, "step %d", "script%.lua:2")
    node:send("/main", "pay")
    assert.are.same({ 1, 1 }, { node:result("/main"), #node:list("/main", { process = "nap" }) })
    assert.are.equal(2, version(node, node:start("main")))
  end)
end)

modes.describe("an upgrade of an instance that waits for nothing", function(deploy)
  it("moves it whatever its past, and converts its state once, before its mail and timers", function()
    local node = deploy(COUNTER .. 'function main.on:later() self:after(5, "add", 4) end')
    node:start("/main")
    node:call("/main", "add", 1)
    node:call("/main", "later")
    node:suspend("/main")
    node:send("/main", "add", 2)
    node:script(IN_CENTS .. [[
      function main.when:upgraded(from) self.state = { cents = 100 * self.state.euros, from = from } end
    ]])
    assert_moves(node)
    assert.are.same({ moved = {}, stayed = {} }, node:upgrade("main"))
    assert.are.equal("suspended", node:status("/main"))
    node:resume("/main")
    node:advance(5)
    assert.are.same({ cents = 700, from = 1 }, node:state("/main"))
  end)

  for what, line in pairs {
    raises = 'error("no rate")', waits = "self:sleep(1)", ["stores a function"] = "self.state.f = print",
  } do
    it("leaves it whole if upgraded " .. what, function()
      local hook = "function main.when:upgraded() self.state.euros = nil " .. line .. " end "
      local node = started(deploy, COUNTER, hook .. IN_CENTS)
      assert_stays(node, "script%.lua:1")
      node:call("/main", "add", 3)
      assert.are.same({ euros = 3 }, node:state("/main"))
    end)
  end
end)

modes.describe("an upgrade", function(deploy)
  it("takes the live instances of its process, within the path and the limit", function()
    local node = deploy(ORDER .. 'function main.on:grow() self:spawn("main:kid") self:spawn("idle:i") end')
    for _, id in ipairs { 1, 10, 2, 3, 4 } do node:start("/main:" .. id) end
    node:call("/main:1", "grow")
    node:send("/main:4", "pay")
    node:script(FIXED .. 'function main.on:grow() self:spawn("main:kid") self:spawn("idle:i") end')
    assert.are.same({ "/main:1", "/main:1/main:kid" }, node:upgrade("main", { path = "/main:1" }).moved)
    assert.are.same({ "/main:10", "/main:2" }, node:upgrade("main", { limit = 2 }).moved)
    assert.are.same({ moved = { "/main:3" }, stayed = {} }, node:upgrade("main"))
    assert.are.same({ 1, 1 }, { version(node, "/main:4"), version(node, "/main:1/idle:i") })
    local live = {}
    for _, row in ipairs(node:versions("main")) do live[row.version] = row.live end
    assert.are.same({ 0, 5 }, live)
  end)

  it("goes to the version that it is told, or back to the one rolled back to", function()
    local node = started(deploy, ORDER, FIXED)
    node:script(FIXED .. "-- third")
    assert_moves(node, { to = 2 })
    assert.are.equal(2, node:query("/main", "version"))
    node:rollback("main", 1)
    assert_moves(node)
    assert.are.equal(1, node:query("/main", "version"))
  end)

  it("repeats a step with the version that it first ran on", function()
    local source = [[
      function main:run() self:sleep("1d") end
      function main.on:version() return self.version end
    ]]
    local node = deploy(source)
    assert.are.equal(1, node:call(node:start("/main"), "version"))
    for number = 2, 3 do
      node:script(source .. "-- " .. number)
      assert_moves(node)
      assert.are.equal(number, node:call("/main", "version"))
    end
  end)

  it("answers not_found for an unknown process or version", function()
    local node = started(deploy, ORDER, FIXED)
    assert.are.equal("not_found", node:error_of("upgrade", "mian").code)
    assert.are.equal("not_found", node:error_of("upgrade", "main", { to = 9 }).code)
  end)

  local function auto(label, past)
    return { ["auto.lua"] = ([[
      local auto = require("stemma").process("auto", { upgrade = "auto" })
      function auto:run()
        self:send("/trace", "note", %q)
        self:sleep(10)
        return self:renew()
      end
      function auto.on:label() return %q end
    ]]):format(past, label) }
  end

  it('with upgrade = "auto" is tried at each deploy, and at each renew', function()
    local node = deploy(ORDER)
    node:start("/main")
    node:deploy(auto("first", "a"))
    node:start("/auto")
    node:deploy(auto("second", "a"))
    assert.are.equal("second", node:call("/auto", "label"))
    node:deploy(auto("third", "b"))
    node:script(FIXED)
    assert.are.same({ "second", 1 }, { node:call("/auto", "label"), version(node) })
    node:advance(10)
    assert.are.same({ "third", { "reserved", "a", "b" } }, { node:call("/auto", "label"), node:notes() })
  end)

  it("that is automatic is not tried again by a restart, also after a rollback", function()
    local node = deploy(ORDER)
    node:start("/main")
    node:deploy(auto("first", "a"))
    node:deploy(auto("second", "a"))
    node:rollback("auto", 1)
    node:start("/auto", nil, { version = 2 })
    node:restart()
    assert.are.equal(2, node:inspect("/auto").version)
    node:rollback("auto", 1)
    assert.are.equal(1, node:inspect("/auto").version)
  end)
end)

modes.describe_once("an instance with a long history", function(deploy)
  it("stays twice and moves twice, with its state whole across crashes", function()
    local hub = [[
      function main:run()
        self:send("/trace", "note", "open")
        self:wait(function() return self.state.closed end)
      end
      function main.on:add(n) self.state.sum = (self.state.sum or 0) + n return self.state.sum end
      local feeder = stemma.process("feeder")
      function feeder:run() for i = 1, 20000 do self:call("/main", "add", i) end end
    ]]
    local node, sum = deploy(hub), 20000 * 20001 // 2
    node:start("/main")
    node:result(node:start("feeder"))
    for _, case in ipairs {
      { edit(hub, '"open"', '"opened"'), 1, "script%.lua:2" },
      { hub .. 'function main.when:upgraded() error("not today") end', 1, "not today" },
      { hub .. "-- harmless", 4 },
      { hub .. "function main.query:sum() return self.state.sum end", 5 },
    } do
      node:script(case[1])
      if case[3] then assert_stays(node, case[3]) else assert_moves(node) end
      node:restart()
      sum = sum + 1
      assert.are.same({ sum, case[2] }, { node:call("/main", "add", 1), version(node) })
    end
  end)
end)
