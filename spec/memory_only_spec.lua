local modes = require "spec.support.modes"

local CACHE = [[
  local cache = stemma.process("cache", { durable = false, on_demand = true })
  function cache.on:set(value) self.state.value = value end
  function cache.on:get() return self.state.value end
  function cache.on:refuse()
    self.state.value = "written"
    self:send("/trace", "note", "sent")
    self:spawn("idle:ghost")
    error { code = "no" }
  end
  function cache.on:bug() error("a bug") end
  function cache.on:keep_function() self.state.value = function() return "called" end end
  function cache.on:use_function() return self.state.value() end
  function cache.query:count()
    self.state.count = (self.state.count or 0) + 1
    return self.state.count
  end
  function cache.on:child() return self:spawn("idle:below").path end
  function cache.on:hold() self:sleep("1d") end
  function cache.on:post(to) self:send(to, "add", math.random(1 << 40)) end
  function cache.on:quit() self:finish("bye") end

  function main.on:spawn(plan) return self:spawn(plan.what, nil, plan.options).path end
  function main.on:converse(peer) self:converse(peer) end
  function main.when:ended(peer, outcome) table.insert(self.state, peer .. " " .. outcome.status) end
]]

modes.describe_uncrashed("a memory-only instance", function(deploy)
  it("keeps its state between messages", function()
    local node = deploy(CACHE)
    node:call("/cache", "set", 5)
    node:advance("30d")
    assert.are.equal(5, node:call("/cache", "get"))
    assert.is_false(node:inspect("/cache").durable)
  end)

  it("drops a failed step's messages, but not its writes", function()
    local node = deploy(CACHE)
    assert.are.equal("no", node:error_of("call", "/cache", "refuse").code)
    assert.are.equal("written", node:call("/cache", "get"))
    assert.are.same({}, node:notes())
    assert.are.equal(0, node:inspect("/cache").children)
  end)

  it("ends as failed on a bug in a handler", function()
    local node = deploy(CACHE)
    node:start("/main")
    local asked = node:call("/main", "spawn", { what = "cache:asked" })
    local told = node:call("/main", "spawn", { what = "cache:told" })
    assert.are.equal("failed", node:error_of("call", asked, "bug").code)
    node:send(told, "bug")
    assert.are.same({ asked .. " failed", told .. " failed" }, node:state("/main"))
  end)

  it("ends as failed on a bug in run, where a durable one would stall", function()
    local node = deploy [[
      local job = stemma.process("job", { durable = false })
      function job:run() error("a bug") end
      function main:run() return raised(self.await, self, self:spawn("job")).code end
    ]]
    assert.are.equal("failed", node:main())
  end)

  it("runs its undos", function()
    local node = deploy [[
      local job = stemma.process("job", { durable = false })
      function job:run()
        self:undo(function() note(self, "kept") end)
        self:call("/trace", "note", "work", { undo = function() note(self, "work undone") end })
        self:undo(function() note(self, "dropped") end)
        error { code = "no" }
      end
      function main:run() return raised(self.await, self, self:spawn("job")).code end
    ]]
    assert.are.equal("no", node:main())
    assert.are.same({ "work", "work undone", "kept" }, node:notes())
  end)

  it("may hold anything in its state, and write to it in a query", function()
    local node = deploy(CACHE)
    node:call("/cache", "keep_function")
    assert.are.equal("called", node:call("/cache", "use_function"))
    assert.are.same({ 1, 2 }, { node:query("/cache", "count"), node:query("/cache", "count") })
  end)

  it("keeps no history and no record", function()
    local node = deploy(CACHE)
    node:call("/cache", "set", 5)
    assert.are.same({}, node:history("/cache"))
    node:call("/cache", "quit")
    assert.are.equal("not_found", node:error_of("inspect", "/cache").code)
    assert.is_nil(node:call("/cache", "get"))
  end)

  it("makes all below it memory only", function()
    local node = deploy(CACHE)
    local below = node:call("/cache", "child")
    assert.is_false(node:inspect(below).durable)
    node:restart()
    assert.are.equal("not_found", node:error_of("inspect", below).code)
    assert.are.equal("not_found", node:error_of("inspect", "/cache").code)
  end)

  it("can be asked for by a spawn", function()
    local node = deploy(CACHE)
    local child = node:call(node:start("/main"), "spawn", { what = "idle:x", options = { durable = false } })
    assert.is_false(node:inspect(child).durable)
  end)

  it("is lost to its parent and its peers after a restart, once", function()
    local node = deploy(CACHE)
    node:call(node:start("/main:parent"), "spawn", { what = "cache:c", options = { place = "anywhere" } })
    node:call(node:start("/main:peer"), "converse", "/cache:root")
    node:restart()
    node:restart()
    assert.are.same({ "/main:parent/cache:c lost" }, node:state("/main:parent"))
    assert.are.same({ "/cache:root lost" }, node:state("/main:peer"))
  end)

  it("is lost to those who await it, and has ended for those who call it", function()
    local node = deploy(CACHE .. [[
      function main:run(to) return self:await(to or self:spawn("cache")) end
    ]])
    node:start("/cache")
    local waiters = { node:start("/main:future"), node:start("/main:path", "/cache"), node:ask("/cache", "hold") }
    node:restart()
    for i, code in ipairs { "lost", "lost", "ended" } do
      assert.are.equal(code, node:error_of("result", waiters[i]).code)
    end
  end)

  it("does not hold up its parent's end after a restart", function()
    local node = deploy(CACHE)
    node:call(node:start("/main"), "spawn", { what = "cache:c" })
    node:restart()
    node:cancel("/main")
    assert.are.equal("cancelled", node:status("/main"))
  end)

  it("is started afresh after a restart if it is on demand", function()
    local node = deploy(CACHE)
    node:call("/cache", "set", 5)
    node:restart()
    assert.is_nil(node:call("/cache", "get"))
  end)

  it("leaves what it sent with a durable receiver, handled or queued", function()
    local node = deploy(CACHE)
    node:call("/cache", "post", node:start("/idle"))
    local first = node:query("/idle", "items")[1]
    node:suspend("/idle")
    node:call("/cache", "post", "/idle")
    node:restart()
    node:resume("/idle")
    local items = node:query("/idle", "items")
    assert.are.same({ 2, first }, { #items, items[1] })
  end)

  it("may have its call answered by a durable instance after it is lost", function()
    local node = deploy [[
      local asker = stemma.process("asker", { durable = false })
      function asker:run() self:call("/main", "work") end
      function main.on:work()
        self:sleep(10)
        self.state.worked = true
      end
    ]]
    node:start("/main")
    node:start("/asker")
    node:restart()
    node:advance(10)
    assert.are.same({ worked = true }, node:state("/main"))
  end)
end)
