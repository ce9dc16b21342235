local modes = require "spec.support.modes"

modes.describe("a handler's turn", function(deploy)
  for what, wait in pairs {
    sleep = "self:sleep(10)",
    call = 'self:call("/idle", "slow", 10)',
    await = 'self:await(self:spawn("nap", { sleep = 10 }))',
    all = 'self:all { self:spawn("nap", { sleep = 10 }) }',
  } do
    it("lasts across " .. what, function()
      local node = deploy([[
        function main.on:work(id)
          table.insert(self.state, "begin " .. id)
          ]] .. wait .. [[

          table.insert(self.state, "end " .. id)
        end
      ]])
      node:start("/idle")
      node:start("/main")
      for id = 1, 3 do node:send("/main", "work", id) end
      node:advance(15)
      assert.are.same({ "begin 1", "end 1", "begin 2" }, node:state("/main"))
      node:advance(15)
      assert.are.same({ "begin 1", "end 1", "begin 2", "end 2", "begin 3", "end 3" }, node:state("/main"))
    end)
  end

  it("passes on when the handler raises", function()
    local node = deploy [[
      function main.on:bad()
        self:sleep(10)
        error("a bug")
      end
      function main.on:good() return elapsed(self) end
    ]]
    node:send(node:start("/main"), "bad")
    assert.are.equal(10, node:call("/main", "good"))
  end)

  it("makes a hook queue like a message", function()
    local node = deploy [[
      function main:init() self:spawn("nap", { sleep = 2 }) end
      function main.on:work(id)
        self:sleep(10)
        table.insert(self.state, id)
      end
      function main.when:ended()
        self:sleep(10)
        table.insert(self.state, "hook")
      end
    ]]
    node:send(node:start("/main"), "work", "first")
    node:advance(5)
    node:call("/main", "work", "second")
    assert.are.same({ "first", "hook", "second" }, node:state("/main"))
  end)
end)

modes.describe("run", function(deploy)
  it("holds no turn while it waits", function()
    local node = deploy [[
      function main:run() self:call("/idle", "slow", "1h") end
      function main.on:time() return elapsed(self) end
    ]]
    node:start("/idle")
    assert.are.equal(0, node:call(node:start("/main"), "time"))
  end)

  it("may call its own instance", function()
    local node = deploy [[
      function main:run() return self:call(self.path, "who") end
      function main.on:who() return self.sender end
    ]]
    assert.are.equal("/main", node:main())
  end)

  it("wakes in its place in the queue", function()
    local node = deploy [[
      function main:run()
        self:sleep(5)
        table.insert(self.state, "run at " .. math.floor(elapsed(self)))
        self:sleep("1d")
      end
      function main.on:work(id)
        self:sleep(10)
        table.insert(self.state, id)
      end
    ]]
    node:start("/main")
    node:send("/main", "work", "holder")
    node:send("/main", "work", "earlier")
    node:advance(7)
    node:call("/main", "work", "later")
    assert.are.same({ "holder", "earlier", "run at 20", "later" }, node:state("/main"))
  end)
end)

modes.describe("self:wait", function(deploy)
  local BOX = [[
    function main:init() self.state.items = {} end
    function main.on:put(items) table.move(items, 1, #items, #self.state.items + 1, self.state.items) end
    function main.on:take(timeout)
      local ready = self:wait(function() return #self.state.items > 0 end, timeout)
      return { ready = ready, item = table.remove(self.state.items, 1), at = elapsed(self) }
    end
    function main.on:take_slowly()
      self:wait(function() return #self.state.items > 0 end)
      self:sleep(10)
      return table.remove(self.state.items, 1)
    end
    function main.on:flash()
      self.state.items = { "brief" }
      self:sleep(1)
      self.state.items = {}
    end
    function main.on:spoil()
      self.state.items = { "undone" }
      error { code = "no" }
    end
    function main.on:put_then_steal()
      self:send(self.path, "put", { "a" })
      self:send(self.path, "steal")
    end
    function main.on:steal() self.state.stolen = table.remove(self.state.items) end
    function main.on:hold(duration) self:sleep(duration) end
  ]]

  it("gives up the turn, and serves the oldest waiter first", function()
    local node = deploy(BOX)
    node:start("/main")
    local takers = { node:ask("/main", "take"), node:ask("/main", "take"), node:ask("/main", "take") }
    node:call("/main", "put", { "a", "b" })
    assert.are.same({ ready = true, item = "a", at = 0 }, node:result(takers[1]))
    assert.are.equal("b", node:result(takers[2]).item)
    assert.are.equal("running", node:status(takers[3]))
    node:call("/main", "put", { "c" })
    assert.are.equal("c", node:result(takers[3]).item)
  end)

  it("goes ahead of new messages", function()
    local node = deploy(BOX)
    local taker = node:ask(node:start("/main"), "take")
    node:call("/main", "put_then_steal")
    assert.are.equal("a", node:result(taker).item)
    assert.is_nil(node:state("/main").stolen)
  end)

  it("returns holding the turn", function()
    local node = deploy(BOX)
    local taker = node:ask(node:start("/main"), "take_slowly")
    node:call("/main", "put_then_steal")
    assert.are.equal("a", node:result(taker))
  end)

  it("is not tried while another handler holds the turn, or on an undone step", function()
    local node = deploy(BOX)
    local taker = node:ask(node:start("/main"), "take")
    node:call("/main", "flash")
    node:error_of("call", "/main", "spoil")
    assert.are.equal("running", node:status(taker))
  end)

  it("is false at its timeout", function()
    local node = deploy(BOX)
    assert.are.same({ ready = false, at = 30 }, node:call(node:start("/main"), "take", "30s"))
  end)

  it("needs the turn to time out", function()
    local node = deploy(BOX)
    local taker = node:ask(node:start("/main"), "take", 5)
    node:send("/main", "hold", 20)
    assert.are.same({ ready = false, at = 20 }, node:result(taker))
  end)

  it("forgets its timeout once it has returned", function()
    local node = deploy [[
      function main:run()
        local first = self:wait(function() return self.state.go end, 5)
        self:sleep(10)
        return { first, elapsed(self) }
      end
      function main.on:go() self.state.go = true end
    ]]
    node:send(node:start("/main"), "go")
    assert.are.same({ true, 10 }, node:result("/main"))
  end)

  it("passes over an older waiter whose predicate is false", function()
    local node = deploy [[
      function main.on:reach(n) return self:wait(function() return self.state.n == n end) and n end
      function main.on:set(n) self.state.n = n end
    ]]
    node:start("/main")
    local older, newer = node:ask("/main", "reach", 1), node:ask("/main", "reach", 2)
    node:send("/main", "set", 2)
    assert.are.equal(2, node:result(newer))
    assert.are.equal("running", node:status(older))
  end)

  it("tries older waiters again after a newer one's step", function()
    local node = deploy [[
      function main.on:follow(n)
        self:wait(function() return self.state.n == n - 1 end)
        self.state.n = n
      end
      function main.on:set(n) self.state.n = n end
    ]]
    node:start("/main")
    for n = 4, 1, -1 do node:send("/main", "follow", n) end
    node:send("/main", "set", 0)
    assert.are.equal(4, node:state("/main").n)
  end)

  it("sees a future become done", function()
    local node = deploy [[
      function main:run()
        local child, reply = self:spawn("nap", { sleep = 3 }), self:request(self:spawn("idle"), "slow", 5)
        self:wait(function() return child.done end)
        local first = { elapsed(self), reply.done }
        self:wait(function() return reply.done end)
        return { first, elapsed(self) }
      end
    ]]
    assert.are.same({ { 3, false }, 5 }, node:main())
  end)

  for what, statement in pairs {
    writes = "self.state.n = 1",
    sends = 'self:send("/trace", "note", "sent")',
    waits = "self:sleep(1)",
    raises = "local _ = self.state.no.such",
  } do
    it("treats a predicate that " .. what .. " as the waiter's bug", function()
      local node = deploy([[
        function main.on:park()
          self:wait(function()
            if self.state.armed then ]] .. statement .. [[ end
          end)
        end
        function main.on:arm() self.state.armed = true end
      ]])
      local waiter = node:ask(node:start("/main"), "park")
      node:call("/main", "arm")
      assert.are.equal("failed", node:error_of("result", waiter).code)
      assert.are.same({ armed = true }, node:state("/main"))
      assert.are.same({}, node:notes())
    end)
  end
end)
