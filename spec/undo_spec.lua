local modes = require "spec.support.modes"

modes.describe("self:undo", function(deploy)
  local SAGA = [[
    function main:saga(ending)
      for _, name in ipairs { "first", "second" } do
        self:undo(function()
          self:sleep(10)
          note(self, name)
        end)
        self:sleep(1)
      end
      self:undo(function() note(self, "last step") end)
      if ending == "failure" then error { code = "no" } end
      if ending == "bug" then error("a bug") end
      if ending == "fail" then return self:fail { code = "no" } end
      if ending == "sleep" then self:sleep("1d") end
    end
    function main:run(ending)
      if ending then return self:saga(ending) end
      self:sleep("10d")
    end
    function main.on:saga(ending) return self:saga(ending) end
    function main.on:time() return elapsed(self) end
    function main.on:quit() self:finish("quit") end
  ]]

  it("runs those of kept steps, newest first, before anyone hears that run failed", function()
    local node = deploy(SAGA)
    node:start("/main", "failure")
    node:advance(21)
    assert.are.equal("ending", node:status("/main"))
    assert.are.equal("no", node:error_of("result", "/main").code)
    assert.are.same({ "second", "first" }, node:notes())
    assert.are.equal(22, node:elapsed())
  end)

  for ending, code in pairs { failure = "no", bug = "failed" } do
    it("runs them before the caller hears of a handler's " .. ending, function()
      local node = deploy(SAGA)
      assert.are.equal(code, node:error_of("call", node:start("/main"), "saga", ending).code)
      assert.are.same({ "second", "first" }, node:notes())
      assert.are.equal("running", node:status("/main"))
    end)
  end

  it("runs them in the handler's turn, and then keeps a one-way message as a fault", function()
    local node = deploy(SAGA)
    node:send(node:start("/main"), "saga", "failure")
    assert.are.equal(22, node:call("/main", "time"))
    assert.are.equal("no", node:faults("/main")[1].error.code)
  end)

  it("counts the step that self:fail keeps", function()
    local node = deploy(SAGA)
    node:error_of("main", "fail")
    assert.are.same({ "last step", "second", "first" }, node:notes())
  end)

  it("runs them when run is cancelled", function()
    local node = deploy(SAGA)
    node:start("/main", "sleep")
    node:advance(5)
    node:cancel("/main")
    assert.are.equal("cancelled", node:error_of("result", "/main").code)
    assert.are.same({ "last step", "second", "first" }, node:notes())
  end)

  it("runs them when a handler is cut short", function()
    local node = deploy(SAGA)
    local caller = node:ask(node:start("/main"), "saga", "sleep")
    node:advance(5)
    node:cancel("/main")
    assert.are.equal("ended", node:error_of("result", caller).code)
    assert.are.same({ "last step", "second", "first" }, node:notes())
  end)

  it("runs none when run returns, or the instance finishes under it", function()
    local node = deploy(SAGA)
    node:start("/main:returns", "return")
    node:start("/main:finishes", "sleep")
    node:advance(5)
    node:send("/main:finishes", "quit")
    node:advance("1h")
    assert.are.same({ "completed", "completed" }, { node:status("/main:returns"), node:status("/main:finishes") })
    assert.are.same({}, node:notes())
  end)

  it("forgets those of a handler that has returned", function()
    local node = deploy(SAGA)
    node:call(node:start("/main"), "saga", "return")
    node:cancel("/main")
    assert.are.equal("cancelled", node:error_of("result", "/main").code)
    assert.are.same({}, node:notes())
  end)

  it("keeps those of run apart from those of a handler", function()
    local node = deploy(SAGA)
    node:start("/main", "sleep")
    node:advance(5)
    node:error_of("call", "/main", "saga", "failure")
    assert.are.same({ "second", "first" }, node:notes())
  end)

  it("runs none on a bug in run, or on terminate", function()
    local node = deploy(SAGA)
    node:start("/main", "bug")
    node:advance("1h")
    assert.are.equal("stalled", node:status("/main"))
    node:terminate("/main")
    node:advance("1h")
    assert.are.same({}, node:notes())
  end)

  it("shows an undo the state and locals of the last kept step", function()
    local node = deploy [[
      function main:act()
        local mine = "kept"
        self.state.n = "kept"
        self:undo(function() note(self, { mine, self.state.n }) end)
        self:sleep(1)
        mine, self.state.n = "undone", "undone"
        error { code = "no" }
      end
      function main:run(acts) return acts and self:act() or self:sleep("1d") end
      function main.on:act() self:act() end
    ]]
    node:error_of("main", true)
    node:error_of("call", node:start("/main:handler"), "act")
    assert.are.same({ { "kept", "kept" }, { "kept", "kept" } }, node:notes())
  end)

  for _, change in ipairs {
    "mine.list[1].n = 2", "mine.list[1].n = 1.0", "mine.list[2] = 1", "count()", "step()", "future = nil",
    "setmetatable(mine, { __index = { more = 1 } })", "self.state.mine = mine mine.list[1].n = 2", "reply.n = 2",
  } do
    it("hides from a handler's undo what its failed step did by " .. change, function()
      local node = deploy(([[
        function main.on:act()
          local mine, counted, future = { list = { { n = 1 } } }, 0, self:spawn("nap", { sleep = 0, value = { n = 1 } })
          local function count() counted = counted + 1 return counted end
          local step = %s
          self:undo(function()
            local type = math.type(mine.list[1].n)
            note(self, { type, mine, mine.more or 0, count(), step and step() or 1, self:await(future) })
          end)
          local reply = self:await(future)
          self:sleep(1)
          %s
          error { code = "no" }
        end
      ]]):format(change == "step()" and "coroutine.wrap(function() coroutine.yield(1) return 2 end)" or "nil", change))
      assert.are.equal("no", node:error_of("call", node:start("/main"), "act").code)
      assert.are.same({ { "integer", { list = { { n = 1 } } }, 0, 1, 1, { n = 1 } } }, node:notes())
    end)
  end

  it("ignores an undo that an undo registers", function()
    local node = deploy [[
      function main:run()
        self:undo(function()
          self:undo(function() note(self, "inner") end)
          note(self, "outer")
        end)
        self:sleep(1)
        error { code = "no" }
      end
    ]]
    node:error_of("main")
    assert.are.same({ "outer" }, node:notes())
  end)

  it("lets an undo spawn and await a child", function()
    local node = deploy [[
      function main:run()
        self:undo(function() note(self, self:await(self:spawn("nap", { sleep = 3, value = "refunded" }))) end)
        self:sleep(1)
        error { code = "no" }
      end
    ]]
    assert.are.equal("no", node:error_of("main").code)
    assert.are.same({ "refunded" }, node:notes())
  end)

  it("does not let cancel cut a handler's undo short", function()
    local node = deploy(SAGA)
    node:send(node:start("/main"), "saga", "failure")
    node:advance(5)
    node:cancel("/main")
    assert.are.equal("cancelled", node:error_of("result", "/main").code)
    assert.are.same({ "second", "first" }, node:notes())
  end)

  for what, statement in pairs { failure = 'error { code = "busy" }', bug = 'error("busy")' } do
    for _, place in ipairs { "run", "a handler" } do
      it(("stalls on a %s in an undo of %s, and goes on from there"):format(what, place), function()
        local node = deploy([[
          function main:act()
            self:undo(function() note(self, "older") end)
            self:undo(function()
              note(self, "newer")
              if elapsed(self) < 60 then ]] .. statement .. [[ end
            end)
            self:sleep(1)
            error { code = "no" }
          end
          function main:run(acts) return acts and self:act() or self:sleep("1d") end
          function main.on:act() self:act() end
        ]])
        node:start("/main", place == "run")
        local hears = place == "run" and "/main" or node:ask("/main", "act")
        node:advance(60)
        assert.are.equal("stalled", node:status("/main"))
        assert.are.same({ "newer" }, node:notes())
        node:resume("/main")
        assert.are.equal("no", node:error_of("result", hears).code)
        assert.are.same({ "newer", "older" }, node:notes())
      end)
    end
  end
end)

modes.describe("the option undo", function(deploy)
  local function script(body)
    return [[
      function main:run()
        local desk = "/idle"
        local function undone(name)
          return { undo = function(value) note(self, name .. " " .. tostring(value)) end }
        end
        ]] .. body .. [[

        error { code = "no" }
      end
    ]]
  end

  local function failed(body)
    local node = deploy(script(body))
    node:start("/idle")
    assert.are.equal("no", node:error_of("main").code)
    return node
  end

  it("gets the value of work that succeeded, in order with other undos", function()
    local node = failed [[
      self:call(desk, "echo", 1, undone("call"))
      self:undo(function() note(self, "plain") end)
      self:await(self:spawn("nap", { sleep = 1, value = 2 }, undone("spawn")))
      self:await(self:request(desk, "echo", nil, undone("request")))
      self:sleep(1)
    ]]
    assert.are.same({ "request nil", "spawn 2", "plain", "call 1" }, node:notes())
  end)

  it("does not run for work that failed", function()
    local node = failed [[
      pcall(self.call, self, desk, "raise", { code = "full" }, undone("call"))
      pcall(self.call, self, "/idle:none", "echo", 1, undone("missing"))
      pcall(self.await, self, self:spawn("nap", { sleep = 1, error = "down" }, undone("spawn")))
    ]]
    assert.are.same({}, node:notes())
  end)

  it("runs although the step that took the answer is undone", function()
    assert.are.same({ "call 1" }, failed([[ self:call(desk, "echo", 1, undone("call")) ]]):notes())
  end)

  it("does not run for work that an undone step asked for", function()
    assert.are.same({}, failed([[ self:request(desk, "echo", 1, undone("request")) ]]):notes())
  end)

  it("waits for an answer that is still to come", function()
    local node = failed [[
      self:request(desk, "slow", 60, undone("late"))
      self:sleep(1)
    ]]
    assert.are.same({ "late done" }, node:notes())
    assert.are.equal(60, node:elapsed())
  end)

  it("runs for a call that timed out after it began, and not for one that never began", function()
    local node = failed [[
      for _, name in ipairs { "begun", "withdrawn" } do
        local options = undone(name)
        options.timeout = 2
        assert(raised(self.call, self, desk, "slow", 60, options).code == "timeout")
      end
    ]]
    assert.are.same({ "begun done" }, node:notes())
  end)

  it("cancels spawned work that is unfinished, a root too, and waits for it", function()
    local node = deploy [[
      local job = stemma.process("job")
      function job:run()
        self:undo(function()
          self:sleep(5)
          note(self, "job undone")
        end)
        self:sleep("1d")
      end
      function main.on:act(what)
        self:spawn(what, nil, { undo = function() note(self, "job succeeded") end })
        self:sleep(1)
        error { code = "no" }
      end
    ]]
    node:start("/main")
    for what, path in pairs { ["job:child"] = "/main/job:child", ["/job:root"] = "/job:root" } do
      assert.are.equal("no", node:error_of("call", "/main", "act", what).code)
      assert.are.equal("cancelled", node:status(path))
    end
    assert.are.same({ "job undone", "job undone" }, node:notes())
  end)

  it("leaves alone a root that the spawn found already there", function()
    local node = failed [[
      self:spawn(desk, nil, undone("root"))
      self:sleep(0)
    ]]
    assert.are.equal("running", node:status("/idle"))
    assert.are.same({}, node:notes())
  end)

  it("can wait in a deadlock, which is broken", function()
    local node = deploy [[
      local desk = stemma.process("desk", { on_demand = true })
      function desk.on:book()
        self:sleep(5)
        return self:call(self.sender, "confirm")
      end
      function main.on:confirm() end
      function main.on:act()
        self:request("/desk", "book", nil, { undo = function() note(self, "unbooked") end })
        self:sleep(1)
        error { code = "no" }
      end
    ]]
    assert.are.equal("no", node:error_of("call", node:start("/main"), "act").code)
    assert.are.same({}, node:notes())
  end)
end)

modes.describe_once("handlers that fail with undos, beside a long run", function(deploy)
  it("do not each replay the history, which would never end", function()
    local node = deploy [[
      function main:run()
        for _ = 1, 20000 do pcall(self.call, self, self.path, "try", { amount = 1 }) end
        return self.state.undone
      end
      function main.on:try(order)
        self:undo(function() self.state.undone = (self.state.undone or 0) + order.amount end)
        self:sleep(0)
        error { code = "no" }
      end
    ]]
    assert.are.equal(20000, node:main())
  end)
end)
