local modes = require "spec.support.modes"

modes.describe("self:spawn", function(deploy)
  it("makes a child with a fresh id, a named child or a root", function()
    local node = deploy [[
      function main.on:spawn(what) return self:spawn(what).path end
    ]]
    node:start("/main")
    local first, second = node:call("/main", "spawn", "idle"), node:call("/main", "spawn", "idle")
    assert.matches("^/main/idle:[^/]+$", first)
    assert.are_not.equal(first, second)
    assert.are.equal("/main/idle:a", node:call("/main", "spawn", "idle:a"))
    assert.are.equal("/main", node:inspect("/main/idle:a").parent)
    assert.are.equal("/idle:7", node:call("/main", "spawn", "/idle:7"))
    assert.is_nil(node:inspect("/idle:7").parent)
  end)

  it("does not give a fresh id that a named child has", function()
    local node = deploy [[
      function main:run()
        for i = 1, 20 do self:spawn("idle:_" .. 20 + i) end
        for _ = 1, 40 do self:spawn("idle") end
        self:sleep("1d")
      end
    ]]
    assert.are.equal(60, node:inspect(node:start("/main")).children)
  end)

  it("raises exists for a live child's name, and frees the name when it ends", function()
    local node = deploy [[
      function main:run()
        local first = self:spawn("nap:x", { sleep = 2, value = 1 })
        local at_once = raised(self.spawn, self, "nap:x").code
        self:sleep(1)
        local later = raised(self.spawn, self, "nap:x").code
        self:await(first)
        local second = self:spawn("nap:x", { sleep = 2, value = 2 })
        return { at_once, later, self:await(second), self:await(first), self:await(first.path) }
      end
    ]]
    assert.are.same({ "exists", "exists", 2, 1, 2 }, node:main())
  end)

  it("raises exists from the future of a root that is there, alive or on record", function()
    local node = deploy [[
      function main:run()
        local alive, ended = self:spawn("/idle:alive"), self:spawn("/idle:ended")
        return { raised(self.await, self, alive).code, raised(self.await, self, ended).code }
      end
    ]]
    node:start("/idle:alive")
    node:send(node:start("/idle:ended"), "finish")
    assert.are.same({ "exists", "exists" }, node:main())
  end)

  it("raises not_found for an unknown process or version", function()
    local node = deploy [[
      function main:run()
        return { raised(self.spawn, self, "nobody").code, raised(self.spawn, self, "idle", nil, { version = 9 }).code }
      end
    ]]
    assert.are.same({ "not_found", "not_found" }, node:main())
  end)

  it("makes a root that outlives its maker", function()
    local node = deploy [[ function main:run() self:spawn("/nap", { sleep = 10, value = "alone" }) end ]]
    node:main()
    assert.are.equal("alone", node:result("/nap"))
  end)

  it("gives a future that never reaches a later instance at the same path", function()
    local node = deploy [[
      function main:run()
        local old = self:spawn("idle:x")
        self:send(old, "finish")
        self:await(old)
        local new = self:spawn("idle:x")
        self:send(old, "add", "stale")
        self:terminate(old)
        local code = raised(self.call, self, old, "add", "stale").code
        self:call(new.path, "add", "fresh")
        return { code, self:query(new, "items") }
      end
    ]]
    assert.are.same({ "ended", { "fresh" } }, node:main())
  end)

  it("raises limit past the deepest path", function()
    local node = deploy([[
      function main:run()
        local ok, child = pcall(self.spawn, self, "main:below")
        return ok and self:await(child) or { child.code, self.path }
      end
    ]], { path_segments = 3 })
    assert.are.same({ "limit", "/main/main:below/main:below" }, node:main())
  end)

  it("has no limit on children", function()
    local node = deploy [[
      local square = stemma.process("square")
      function square:run(n) return n * n end
      function main:run()
        local children, sum = {}, 0
        for n = 1, 300 do children[n] = self:spawn("square", n, { place = "anywhere" }) end
        for _, value in ipairs(self:all(children)) do sum = sum + value end
        return sum
      end
    ]]
    assert.are.equal(300 * 301 * 601 // 6, node:main())
  end)
end)

modes.describe("a child's failure", function(deploy)
  local BOSS = [[
    function main:run(plan)
      self:undo(function() note(self, "undone") end)
      self:spawn("idle:sibling")
      self:spawn("nap:n", plan.nap, plan.options)
      self:sleep(10)
      return "unharmed"
    end
  ]]

  it("leaves its parent alone", function()
    assert.are.equal("unharmed", deploy(BOSS):main { nap = { sleep = 1, error = "down" } })
  end)

  it("with escalate fails its parent, which ends as usual", function()
    local node = deploy(BOSS)
    local err = node:error_of("main", { nap = { sleep = 1, error = "down" }, options = { escalate = true } })
    assert.are.same({ "down", "/main/nap:n", 1 }, { err.code, err.source, node:elapsed() })
    assert.are.same({ "failed", "cancelled" }, { node:status("/main"), node:status("/main/idle:sibling") })
    assert.are.same({ "undone" }, node:notes())
  end)

  it("escalates only after the last restart", function()
    local node = deploy(BOSS)
    local options = { escalate = true, restart = { attempts = 2, backoff = 1 } }
    assert.are.equal("down", node:error_of("main", { nap = { sleep = 1, error = "down" }, options = options }).code)
    assert.are.equal(5, node:elapsed())
  end)

  it("is all that escalates", function()
    local node = deploy(BOSS)
    node:start("/main:completes", { nap = { sleep = 1 }, options = { escalate = true } })
    node:start("/main:cancelled", { nap = { sleep = 5 }, options = { escalate = true } })
    node:cancel("/main:cancelled/nap:n")
    assert.are.equal("unharmed", node:result("/main:completes"))
    assert.are.equal("unharmed", node:result("/main:cancelled"))
  end)
end)

modes.describe("a child with restart", function(deploy)
  local FLAKY = [[
    local flaky = stemma.process("flaky")
    function flaky:init(plan) self.state.inits = (self.state.inits or 0) + 1 end
    function flaky:run(plan)
      note(self, elapsed(self))
      self:spawn("idle:helper")
      self:after(3, "add", "timer")
      if plan.undo then self:undo(function() note(self, "undone") end) end
      self:sleep(2)
      if elapsed(self) < plan.works_from then error(plan.bug and "a bug" or { code = "down", at = elapsed(self) }) end
      self:sleep(5)
      return { path = self.path, state = self.state }
    end
    function flaky.on:add(item) table.insert(self.state, item) end
    function main:run(plan) return self:await(self:spawn("flaky:f", plan, { restart = plan.restart })) end
    function main.when:ended(_, outcome) self:send("/trace", "note", outcome.status) end
  ]]
  local TWICE = { attempts = 2, backoff = "10s" }

  for what, bug in pairs { failure = false, bug = true } do
    it("starts afresh after a " .. what .. ", with the same input, path and future", function()
      local node = deploy(FLAKY)
      local result = node:main { restart = TWICE, works_from = 20, bug = bug }
      assert.are.same({ path = "/main/flaky:f", state = { "timer", inits = 1 } }, result)
      assert.are.same({ 0, 12, 24 }, { table.unpack(node:notes(), 1, 3) })
    end)
  end

  it("has no children during its backoff, and keeps its mail", function()
    local node = deploy(FLAKY)
    node:start("/main", { restart = TWICE, works_from = 10 })
    node:advance(5)
    assert.are.equal("cancelled", node:status("/main/flaky:f/idle:helper"))
    node:send("/main/flaky:f", "add", "letter")
    local caller = node:ask("/main/flaky:f", "add", "request")
    assert.are.same({ "letter", "request", "timer", inits = 1 }, node:result("/main").state)
    assert.are.equal("completed", node:status(caller))
  end)

  it("runs its undos before each restart", function()
    local node = deploy(FLAKY)
    node:start("/main", { restart = TWICE, works_from = 20, undo = true })
    node:advance(25)
    assert.are.same({ 0, "undone", 12, "undone", 24 }, node:notes())
  end)

  it("fails with its last failure when the attempts run out", function()
    local err = deploy(FLAKY):error_of("main", { restart = TWICE, works_from = 1000 })
    assert.are.same({ "down", 26 }, { err.code, err.at })
  end)

  it("stalls on its last bug", function()
    local node = deploy(FLAKY)
    node:start("/main", { restart = TWICE, works_from = 1000, bug = true })
    node:advance("1h")
    assert.are.equal("stalled", node:status("/main/flaky:f"))
    assert.are.same({ 0, 12, 24 }, node:notes())
  end)

  it("tries three more times, a second apart, by default", function()
    assert.are.equal(11, deploy(FLAKY):error_of("main", { restart = {}, works_from = 1000 }).at)
  end)

  for operation, status in pairs { cancel = "cancelled", terminate = "terminated" } do
    for moment, seconds in pairs { ["while it runs"] = 1, ["during its backoff"] = 5 } do
      it(("ends on %s %s"):format(operation, moment), function()
        local node = deploy(FLAKY)
        node:start("/main", { restart = TWICE, works_from = 1000 })
        node:advance(seconds)
        node[operation](node, "/main/flaky:f")
        assert.are.equal(status, node:error_of("result", "/main").code)
        assert.are.equal(seconds, node:elapsed())
      end)
    end
  end
end)

modes.describe("a name that is spawned again in another place", function(deploy)
  it("is listed once, without the records below the old one", function()
    local node = deploy [[
      function main.on:spawn(plan) self:spawn(plan.name, nil, { place = plan.place }) end
    ]]
    local function listed()
      local lines = {}
      for i, row in ipairs(node:list { path = "/main/main:a" }) do lines[i] = row.path .. " " .. row.status end
      return lines
    end
    node:start("/main")
    for round, how in ipairs { "cancelled", "terminated", "cancelled" } do
      node:call("/main", "spawn", { name = "main:a", place = round ~= 2 and "anywhere" or nil })
      node:call("/main/main:a", "spawn", { name = "idle:b" })
      assert.are.same({ "/main/main:a running", "/main/main:a/idle:b running" }, listed())
      node[round == 2 and "terminate" or "cancel"](node, "/main/main:a")
      assert.are.same({ "/main/main:a " .. how, "/main/main:a/idle:b " .. how }, listed())
    end
  end)
end)

modes.describe("a last restart with no backoff", function(deploy)
  it("follows an ending that has had to wait", function()
    local node = deploy [[
      function main:run() self:await(self:spawn("flaky", nil, { restart = { attempts = 1, backoff = 0 } })) end
      stemma.process("flaky").run = function(self)
        self:undo(function() note(self, "undone") end)
        self:await(self:spawn("nap", { sleep = 1, error = "down" }))
      end
    ]]
    assert.are.equal("down", node:error_of("main").code)
    assert.are.same({ "undone", "undone" }, node:notes())
  end)
end)
