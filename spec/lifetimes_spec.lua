local modes = require "spec.support.modes"

-- /main has a child and a grandchild. Each takes 10 seconds over its undo, and notes what it goes through.
local FAMILY = [[
  local function live(self, name, depth, ready)
    self:undo(function()
      self:sleep(10)
      note(self, name .. " undone")
    end)
    if depth > 0 then self:spawn("member:m", depth - 1, { place = "anywhere" }) end
    local ok, err = pcall(self.wait, self, ready)
    if ok then return end
    note(self, name .. " " .. err.code)
    error(err)
  end
  local member = stemma.process("member")
  function member:run(depth) live(self, depth == 1 and "child" or "grandchild", depth, function() end) end
  function main:run()
    live(self, "main", 2, function() return self.state.cause end)
    if self.state.cause == "failure" then error { code = "no" } end
    return "returned"
  end
  function main.on:cause(cause)
    if cause == "finish" then self:finish("finished") else self.state.cause = cause end
  end
  function main.on:echo(value) return value end
]]
local CHILD, GRANDCHILD = "/main/member:m", "/main/member:m/member:m"
local BELOW = { "grandchild cancelled", "grandchild undone", "child cancelled", "child undone" }

local CAUSES = {
  ["return"] = { status = "completed", result = "returned", own = {} },
  finish = { status = "completed", result = "finished", own = { "main cancelled" } },
  failure = { status = "failed", own = { "main undone" } },
  cancel = { status = "cancelled", own = { "main cancelled", "main undone" } },
}

local function family(deploy, cause)
  local node = deploy(FAMILY)
  node:start("/main")
  if cause == "cancel" then node:cancel("/main") elseif cause then node:send("/main", "cause", cause) end
  return node
end

modes.describe("an ending", function(deploy)
  for cause, expected in pairs(CAUSES) do
    it("by " .. cause .. " ends the children, then its own waits, then undoes, and only then shows", function()
      local node = family(deploy, cause)
      node:advance(15)
      assert.are.same({ "ending", "ending", "cancelled" },
        { node:status("/main"), node:status(CHILD), node:status(GRANDCHILD) })
      assert.are.equal("timeout", node:error_of("result", "/main", { timeout = 1 }).code)
      node:advance(15)
      local seen = node:inspect("/main")
      assert.are.same({ expected.status, expected.result }, { seen.status, seen.result })
      assert.are.same(table.move(expected.own, 1, #expected.own, 5, { table.unpack(BELOW) }), node:notes())
    end)

    it("by " .. cause .. " is decided by that first cause", function()
      local node = family(deploy, cause)
      node:advance(1)
      node:cancel("/main")
      node:advance(60)
      assert.are.equal(expected.status, node:status("/main"))
    end)
  end

  it("answers requests from outside with ended, once it is over", function()
    local node = family(deploy, "cancel")
    local caller = node:ask("/main", "echo", 1)
    node:advance(29)
    assert.are.equal("running", node:status(caller))
    node:advance(1)
    assert.are.equal("ended", node:inspect(caller).error.code)
  end)

  it("takes messages from below, also past a handler that is to be cut short", function()
    local node = deploy [[
      local worker = stemma.process("worker")
      function worker:run(depth)
        if depth > 0 then self:spawn("worker", depth - 1) end
        self:undo(function() self:call("/main", "report", depth) end)
        self:sleep("1d")
      end
      function main:init() self:spawn("worker", 1) end
      function main.on:hold() self:sleep("1d") end
      function main.on:report(depth)
        table.insert(self.state, depth)
        self:finish("too late")
      end
    ]]
    node:send(node:start("/main"), "hold")
    node:send("/main", "report", "from outside")
    node:cancel("/main")
    assert.are.equal("cancelled", node:status("/main"))
    assert.are.same({ 0, 1 }, node:state("/main"))
  end)

  it("fires none of the instance's timers", function()
    local node = deploy [[
      function main:run()
        self:every(1, "tick")
        self:undo(function() self:sleep(10) end)
        self:sleep("1d")
      end
      function main.on:tick() self.state.ticked = true end
    ]]
    node:cancel(node:start("/main"))
    node:advance(10)
    assert.are.same({ "cancelled", {} }, { node:status("/main"), node:state("/main") })
  end)

  for what, wait in pairs {
    sleep = 'self:sleep("1d")',
    call = 'self:call("/idle", "slow", "1d")',
    await = 'self:await("/idle")',
    ["await of a child"] = 'self:await(self:spawn("idle"))',
    ["call to a child"] = 'self:call(self:spawn("idle"), "slow", "1d")',
    ["settle of children"] = 'self:settle { self:spawn("idle"), self:spawn("idle") }',
    any = 'self:any { self:request("/idle", "slow", "1d") }',
    map = 'self:map({ 1, 2 }, function() return self:spawn("idle") end, 1)',
    wait = "self:wait(function() end)",
    converse = 'self:converse("/gate")',
  } do
    it("raises cancelled, once, in " .. what, function()
      local node = deploy([[
        function main:run()
          local err = raised(function() ]] .. wait .. [[ end)
          self:sleep(5)
          note(self, err.code)
          return "ignored"
        end
        local gate = stemma.process("gate", { on_demand = true })
        function gate.when:conversation() self:sleep("1d") end
      ]])
      node:start("/idle")
      node:start("/main")
      node:advance(1)
      node:cancel("/main")
      node:cancel("/main")
      assert.are.equal("cancelled", node:error_of("result", "/main").code)
      assert.are.same({ "cancelled" }, node:notes())
      assert.are.equal(6, node:elapsed())
    end)
  end

  it("cuts short every waiting handler, whose callers get ended", function()
    local node = deploy [[
      function main.on:park(id)
        self:undo(function() self.state[id] = "undone" end)
        self:wait(function() end)
      end
      function main.on:quit() self:finish() end
    ]]
    node:start("/main")
    local callers = { node:ask("/main", "park", 1), node:ask("/main", "park", 2) }
    node:send("/main", "park", 3)
    node:send("/main", "quit")
    for _, caller in ipairs(callers) do assert.are.equal("ended", node:error_of("result", caller).code) end
    assert.are.same({ "undone", "undone", "undone" }, node:state("/main"))
    assert.are.same({}, node:faults())
  end)

  it("lets a handler catch cancelled and reply", function()
    local node = deploy [[
      function main.on:park()
        self:undo(function() note(self, "undone") end)
        return raised(self.sleep, self, "1d").code
      end
    ]]
    local caller = node:ask(node:start("/main"), "park")
    node:cancel("/main")
    assert.are.equal("cancelled", node:result(caller))
    assert.are.same({}, node:notes())
  end)

  it("closes to-be-closed variables as the wait raises", function()
    local node = deploy [[
      function main:run()
        pcall(function()
          local _ <close> = setmetatable({}, { __close = function() self.state.closed = true end })
          self:sleep("1d")
        end)
      end
    ]]
    node:cancel(node:start("/main"))
    assert.are.same({ closed = true }, node:state("/main"))
  end)

  it("ends a child that is spawned on the way out", function()
    local node = deploy [[
      function main:run()
        self:undo(function() self:spawn("idle:late") end)
        self:sleep("1d")
      end
    ]]
    node:cancel(node:start("/main"))
    assert.are.same({ "cancelled", "cancelled" }, { node:status("/main"), node:status("/main/idle:late") })
  end)

  it("waits for a child that is stalled in an undo, until that is terminated", function()
    local node = deploy [[
      local child = stemma.process("child")
      function child:run()
        self:undo(function() error("a bug") end)
        self:sleep("1d")
      end
      function main:run()
        self:spawn("child:c")
        self:sleep(1)
        return "returned"
      end
    ]]
    node:start("/main")
    node:advance("1h")
    assert.are.same({ "ending", "stalled" }, { node:status("/main"), node:status("/main/child:c") })
    node:terminate("/main/child:c")
    assert.are.equal("returned", node:result("/main"))
  end)

  it("of a child leaves its parent running", function()
    local node = family(deploy)
    node:cancel(CHILD)
    node:advance(20)
    assert.are.same(BELOW, node:notes())
    assert.are.equal("running", node:status("/main"))
  end)
end)

modes.describe("a parent with more children than one page of commands", function(deploy)
  for act, status in pairs { cancel = "cancelled", terminate = "terminated" } do
    it("ends them all on " .. act .. ", also those that the other has reached", function()
      local node = deploy [[
        local child = stemma.process("child")
        function child:run()
          self:undo(function() self:sleep(10) end)
          self:sleep("1d")
        end
        function main:init() for _ = 1, 600 do self:spawn("child") end end
      ]]
      node:cancel(node:start("/main"))
      assert.are.equal(601, #node:list { status = "ending" })
      node[act](node, "/main")
      node:advance(10)
      assert.are.equal(601, #node:list { status = status })
    end)
  end
end)

modes.describe("self:finish", function(deploy)
  it("lets its step go on to the end, and takes no more mail", function()
    local node = deploy [[
      function main:init()
        self:send(self.path, "quit")
        self:send(self.path, "later")
      end
      function main.on:quit()
        self:finish("first")
        self.state.went_on = true
        self:finish("second")
      end
      function main.on:later() self.state.later = true end
    ]]
    assert.are.equal("first", node:main())
    assert.are.same({ went_on = true }, node:state("/main"))
  end)

  for _, place in ipairs { "init", "run" } do
    it("works in " .. place, function()
      assert.are.equal("early", deploy("function main:" .. place .. '() self:finish("early") end'):main())
    end)
  end
end)

modes.describe("self:shield", function(deploy)
  local SHIELDED = [[
    function main:work(raises)
      self:spawn("idle:child")
      local results = table.pack(pcall(self.shield, self, function()
        self:shield(function() self:sleep(5) end)
        note(self, self:call(self.path .. "/idle:child", "slow", 5))
        if raises then error { code = "inside" } end
        return "a", "b"
      end))
      self.state.results = { results[1], raises and results[2].code or results[2], results[3] }
      self:sleep("1d")
    end
    function main:run(plan) if plan then self:work(plan.raises) else self:sleep("1d") end end
    function main.on:work() self:work() end
  ]]

  for _, place in ipairs { "run", "a handler" } do
    it("in " .. place .. " holds off cancellation, of children too, until the outermost returns", function()
      local node = deploy(SHIELDED)
      node:start("/main", place == "run" and {} or nil)
      if place ~= "run" then node:send("/main", "work") end
      node:cancel("/main")
      node:advance(7)
      assert.are.same({ "ending", "running" }, { node:status("/main"), node:status("/main/idle:child") })
      assert.are.equal("cancelled", node:error_of("result", "/main").code)
      assert.are.same({ { "done" }, 10 }, { node:notes(), node:elapsed() })
      assert.are.same({ true, "a", "b" }, node:state("/main").results)
    end)
  end

  it("closes when its function raises", function()
    local node = deploy(SHIELDED)
    node:cancel(node:start("/main", { raises = true }))
    assert.are.equal("cancelled", node:error_of("result", "/main").code)
    assert.are.same({ { false, "inside" }, 10 }, { node:state("/main").results, node:elapsed() })
  end)

  it("does not hold off terminate", function()
    local node = deploy(SHIELDED)
    node:terminate(node:start("/main", {}))
    assert.are.equal("terminated", node:status("/main"))
  end)
end)

modes.describe("terminate", function(deploy)
  for what, prepare in pairs {
    running = function() end,
    suspended = function(node) node:suspend("/main") end,
  } do
    it("ends a " .. what .. " subtree at once, and runs none of its code", function()
      local node = family(deploy)
      prepare(node)
      node:terminate("/main")
      for _, path in ipairs { "/main", CHILD, GRANDCHILD } do
        assert.are.equal("terminated", node:status(path))
        assert.are.equal("terminated", node:error_of("result", path).code)
      end
      node:advance("1h")
      assert.are.same({}, node:notes())
    end)
  end

  it("cuts an ending short", function()
    local node = family(deploy, "cancel")
    node:advance(5)
    node:terminate("/main")
    node:advance("1h")
    assert.are.same({ "grandchild cancelled" }, node:notes())
    for _, path in ipairs { "/main", CHILD, GRANDCHILD } do assert.are.equal("terminated", node:status(path)) end
  end)

  it("answers open and queued requests with ended", function()
    local node = deploy()
    node:start("/idle")
    local callers = { node:ask("/idle", "slow", "1h"), node:ask("/idle", "echo") }
    node:terminate("/idle")
    for _, caller in ipairs(callers) do assert.are.equal("ended", node:error_of("result", caller).code) end
  end)

  it("leaves an outcome that has shown as it is", function()
    local node = deploy [[
      function main:run()
        local child = self:spawn("nap", { sleep = 1, value = "done" })
        self:await(child)
        for _, act in ipairs { "terminate", "cancel", "suspend", "resume" } do
          self[act](self, child.path)
          self[act](self, "/idle:none")
        end
        self:sleep(1)
        return self:await(child.path)
      end
    ]]
    assert.are.equal("done", node:main())
  end)

  for act, status in pairs { terminate = "terminated", cancel = "cancelled" } do
    it("like cancel does not wait, so a child can " .. act .. " its own parent", function()
      local node = deploy([[
        local child = stemma.process("child")
        function child:run()
          self:]] .. act .. [[(self.parent)
          self.state.went_on = true
          self:sleep("1d")
        end
        function main:init() self:spawn("child:c") end
      ]])
      node:start("/main")
      assert.are.same({ status, status }, { node:status("/main"), node:status("/main/child:c") })
      assert.are.same({ went_on = true }, node:state("/main/child:c"))
    end)
  end
end)

modes.describe("suspend", function(deploy)
  local TREE = [[
    function main:init(leaf)
      self.state = stemma.list()
      if not leaf then self:spawn("main:leaf", true, { place = "anywhere" }) end
      self:after(10, "add", "timer")
    end
    function main:run()
      self:undo(function() note(self, self.path) end)
      self:call("/idle", "slow", 2)
      table.insert(self.state, "run")
      self:sleep("1d")
    end
    function main.on:add(item) table.insert(self.state, item) end
  ]]
  local PATHS = { "/main", "/main/main:leaf" }

  local function suspended()
    local node = deploy(TREE)
    node:start("/idle")
    node:suspend(node:start("/main"))
    return node
  end

  it("keeps a whole subtree's mail, answers and due timers for resume", function()
    local node = suspended()
    for _, path in ipairs(PATHS) do node:send(path, "add", "letter") end
    node:advance("1h")
    for _, path in ipairs(PATHS) do assert.are.same({ "suspended", {} }, { node:status(path), node:state(path) }) end
    node:resume("/main")
    for _, path in ipairs(PATHS) do
      assert.are.same({ "running", { "letter", "run", "timer" } }, { node:status(path), node:state(path) })
    end
  end)

  it("is undone by one resume, however often it was asked for", function()
    local node = suspended()
    node:suspend("/main")
    node:resume("/main")
    assert.are.equal("running", node:status("/main"))
  end)

  it("of a child leaves its parent running", function()
    local node = deploy(TREE)
    node:start("/idle")
    node:start("/main")
    node:suspend(PATHS[2])
    node:advance(10)
    assert.are.same({ { "run", "timer" }, {} }, { node:state(PATHS[1]), node:state(PATHS[2]) })
  end)

  it("stops a handler in the middle", function()
    local node = deploy()
    local caller = node:ask(node:start("/idle"), "slow", 5)
    node:suspend("/idle")
    node:advance(60)
    assert.are.equal("running", node:status(caller))
    node:resume("/idle")
    assert.are.equal("done", node:result(caller))
  end)

  it("gives way to an ending", function()
    local node = suspended()
    node:cancel("/main")
    assert.are.same({ PATHS[2], PATHS[1] }, node:notes())
    assert.are.equal("cancelled", node:status("/main"))
  end)

  it("can be asked for by a script, of a child that has yet to run, or of itself", function()
    local node = deploy [[
      function main:run()
        local child = self:spawn("nap:n", { sleep = 1, value = "napped" })
        self:suspend(child)
        self:sleep(5)
        local done = child.done
        self:resume(child)
        self:await(child)
        self:suspend(self.path)
        self:sleep(1)
        return done
      end
    ]]
    node:start("/main")
    node:advance("1h")
    assert.are.equal("suspended", node:status("/main"))
    node:resume("/main")
    assert.is_false(node:result("/main"))
  end)
end)
