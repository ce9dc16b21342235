local modes = require "spec.support.modes"

modes.describe("self:call", function(deploy)
  it("raises not_found for a path that nobody has", function()
    local node = deploy()
    node:start("/idle")
    for _, path in ipairs { "/idle:none", "/idle/idle:none", "/idle:none/idle", "/undeployed" } do
      local err = node:error_of("result", node:ask(path, "echo"))
      assert.are.equal("not_found", err.code, path)
    end
  end)

  it("raises ended if the callee has ended, or ends first", function()
    local node = deploy()
    node:start("/idle")
    local begun, queued = node:ask("/idle", "slow", "1h"), node:ask("/idle", "echo")
    node:cancel("/idle")
    for _, caller in ipairs { begun, queued, node:ask("/idle", "echo") } do
      assert.are.equal("ended", node:error_of("result", caller).code)
    end
  end)

  it("is answered by the handler that finishes the callee", function()
    local node = deploy [[
      function main.on:last()
        self:finish("result")
        return "reply"
      end
    ]]
    assert.are.equal("reply", node:result(node:ask(node:start("/main"), "last")))
    assert.are.equal("result", node:result("/main"))
  end)

  it("never runs if it has not begun at its timeout", function()
    local node = deploy()
    node:send(node:start("/idle"), "slow", 60)
    local err = node:error_of("result", node:ask("/idle", "add", "late", { timeout = "10s" }))
    assert.are.same({ "timeout", false, 10 }, { err.code, err.begun, node:elapsed() })
    node:call("/idle", "add", "next")
    assert.are.same({ "next" }, node:query("/idle", "items"))
  end)

  it("is withdrawn from anywhere in a long queue, and from among many that have begun", function()
    local node = deploy [[
      local worker = stemma.process("worker")
      function worker.on:park() self:wait(function() return false end) end
      function worker.on:block() self:sleep(60) end
      function worker.on:work(i) table.insert(self.state, i) end
      function worker.on:done() return self.state end
      function main:run()
        local to, futures, begun = self:spawn("worker"), {}, {}
        for i = 1, 50 do futures[i] = self:request(to, "park", nil, { timeout = i * 7 % 11 + 1 }) end
        self:send(to, "block")
        for i = 51, 150 do
          futures[i] = self:request(to, "work", i, { timeout = i % 50 == 0 and 99 or i * 7 % 11 + 1 })
        end
        for i, outcome in ipairs(self:settle(futures)) do
          begun[i] = outcome.ok and "." or outcome.error.begun and "y" or "n"
        end
        return { table.concat(begun), self:call(to, "done") }
      end
    ]]
    assert.are.same({ ("y"):rep(50) .. (("n"):rep(49) .. "."):rep(2), { 100, 150 } }, node:main())
  end)

  it("runs to its end if it has begun at its timeout, and the late reply is dropped", function()
    local node = deploy [[
      local worker = stemma.process("worker")
      function worker.on:work(name)
        self:sleep(5)
        note(self, name)
        return name
      end
      function main:run()
        local to = self:spawn("worker")
        local err = raised(self.call, self, to, "work", "first", { timeout = 2 })
        return { err.code, err.begun, elapsed(self), self:call(to, "work", "second") }
      end
    ]]
    assert.are.same({ "timeout", true, 2, "second" }, node:main())
    assert.are.same({ "first", "second" }, node:notes())
  end)

  it("times out on a callee that is suspended", function()
    local node = deploy()
    node:suspend(node:start("/idle"))
    assert.is_false(node:error_of("result", node:ask("/idle", "add", 1, { timeout = 5 })).begun)
    node:resume("/idle")
    assert.are.same({}, node:query("/idle", "items"))
  end)

  it("forgets its timeout once it is answered", function()
    local node = deploy [[
      function main:run()
        local to = self:spawn("idle")
        return { self:call(to, "slow", 1, { timeout = 3 }), self:call(to, "slow", 5), elapsed(self) }
      end
    ]]
    assert.are.same({ "done", "done", 6 }, node:main())
  end)

  it("is served although its caller has gone", function()
    local node = deploy()
    node:send(node:start("/idle"), "slow", 10)
    node:terminate(node:ask("/idle", "add", "orphan"))
    node:advance(10)
    assert.are.same({ "orphan" }, node:query("/idle", "items"))
    assert.are.same({}, node:faults())
  end)

  it("does not answer a later instance at the caller's path", function()
    local node = deploy [[
      function main:run()
        local first = self:spawn("caller:c", { to = "/idle", name = "slow", payload = 5 })
        self:sleep(1)
        self:terminate(first)
        raised(self.await, self, first)
        return self:await(self:spawn("caller:c", { to = "/idle", name = "echo", payload = "its own" }))
      end
    ]]
    node:start("/idle")
    assert.are.equal("its own", node:main())
  end)
end)

modes.describe("a client's call", function(deploy)
  it("times out like an instance's", function()
    local node = deploy()
    node:start("/idle")
    local begun = node:error_of("call", "/idle", "slow", 60, { timeout = 5 })
    local queued = node:error_of("call", "/idle", "add", 1, { timeout = 5 })
    assert.are.same({ "timeout", true, "timeout", false }, { begun.code, begun.begun, queued.code, queued.begun })
    node:advance(60)
    assert.are.same({}, node:query("/idle", "items"))
  end)
end)

modes.describe("self:request", function(deploy)
  it("does not wait, and its future can be awaited in any order and again", function()
    local node = deploy [[
      function main:run()
        local slow, quick = self:request(self:spawn("idle"), "slow", 5), self:request(self:spawn("idle"), "echo", 1)
        local before = { slow.done, quick.done }
        return { before, self:await(slow), self:await(quick), self:await(slow), slow.done }
      end
    ]]
    assert.are.same({ { false, false }, "done", 1, "done", true }, node:main())
  end)

  it("raises only where it is awaited", function()
    local node = deploy [[
      function main:run()
        self:request("/idle:none", "echo")
        local awaited = self:request("/idle:none", "echo")
        self:sleep(1)
        return { awaited.done, raised(self.await, self, awaited).code }
      end
    ]]
    assert.are.same({ true, "not_found" }, node:main())
  end)

  it("may outlast the handler that made it", function()
    local node = deploy [[
      function main.on:fire() self:request("/idle", "slow", 5) end
      function main.on:own() return self:call("/idle", "echo", "own") end
    ]]
    node:start("/idle")
    node:call(node:start("/main"), "fire")
    assert.are.equal("own", node:call("/main", "own"))
  end)
end)

modes.describe("self:query", function(deploy)
  it("is answered while the other is busy, and raises its errors", function()
    local node = deploy [[
      function main:run()
        local to = self:spawn("idle")
        self:call(to, "add", 1)
        self:send(to, "slow", "1h")
        self:send(to, "add", 2)
        return {
          self:query(to, "items"), elapsed(self),
          raised(self.query, self, to, "nothing").code, raised(self.query, self, "/idle:none", "items").code,
        }
      end
    ]]
    assert.are.same({ { 1 }, 0, "no_handler", "not_found" }, node:main())
  end)

  it("sees the init of a child spawned in the same step", function()
    local node = deploy [[
      function main:run() return self:query(self:spawn("idle", nil, { place = "anywhere" }), "items") end
    ]]
    assert.are.same({}, node:main())
  end)

  it("keeps its answer in replay, though the other has changed", function()
    local node = deploy [[
      function main:run()
        local items = self:query("/idle", "items")
        self:sleep(10)
        return items
      end
    ]]
    node:call(node:start("/idle"), "add", 1)
    node:start("/main")
    node:call("/idle", "add", 2)
    node:restart()
    assert.are.same({ 1 }, node:result("/main"))
  end)
end)

modes.describe("self:send", function(deploy)
  it("to a receiver that is gone is dropped without an error", function()
    local node = deploy [[
      function main:run()
        local child = self:spawn("nap", { sleep = 1 })
        self:await(child)
        for _, to in ipairs { child, child.path, "/idle:none" } do self:send(to, "add", 1) end
        self:sleep(1)
        return "unharmed"
      end
    ]]
    assert.are.equal("unharmed", node:main())
    assert.are.same({}, node:faults())
  end)

  it("in an instance's last step still arrives", function()
    local node = deploy [[ function main:run() self:send("/trace", "note", "last words") end ]]
    node:main()
    assert.are.same({ "last words" }, node:notes())
  end)
end)
