local modes = require "spec.support.modes"

modes.describe("an error", function(deploy)
  it("with a code arrives whole, with the path that first raised it", function()
    local node = deploy [[
      function main.on:relay(err) return self:call("/idle", "raise", err) end
    ]]
    node:start("/idle")
    local err = node:error_of("call", node:start("/main"), "relay", {
      code = "unpaid", message = "five due", due = { amount = 5 },
    })
    assert.are.same({ code = "unpaid", message = "five due", due = { amount = 5 }, source = "/idle" }, err)
  end)

  it("with no message has its code for one", function()
    local node = deploy()
    assert.are.equal("unpaid", node:error_of("call", node:start("/idle"), "raise", { code = "unpaid" }).message)
  end)

  it("is caught by pcall across waits, and read by tostring", function()
    local node = deploy [[
      function main:run()
        local ok, err = pcall(function()
          self:sleep(1)
          self:call(self:spawn("idle"), "raise", { code = "unpaid", message = "five due" })
        end)
        self:sleep(1)
        return { ok = ok, text = tostring(err) }
      end
    ]]
    local out = node:main()
    assert.is_false(out.ok)
    assert.matches("unpaid", out.text)
    assert.matches("five due", out.text)
  end)

  it("that was caught can be kept in state and sent on", function()
    local node = deploy [[
      function main:run()
        self.state.last = raised(self.call, self, "/idle:none", "echo")
        self:sleep(1)
        return self:call(self:spawn("idle"), "echo", self.state.last)
      end
    ]]
    assert.are.equal("not_found", node:main().code)
  end)

  for what, statement in pairs {
    ["a Lua error"] = "return self.state.no.such",
    ["a string"] = 'error("text")',
    ["a table with no code"] = 'error { message = "text" }',
    ["a number"] = "error(5)",
    ["nil"] = "error()",
  } do
    it("that is " .. what .. " is a bug, and reaches the caller as failed", function()
      local node = deploy("function main.on:act() self.state.n = 1; " .. statement .. " end")
      local err = node:error_of("call", node:start("/main"), "act")
      assert.are.same({ "failed", "/main", "string" }, { err.code, err.source, type(err.message) })
      assert.are.same({}, node:state("/main"))
      assert.are.equal("running", node:status("/main"))
    end)
  end

  it("that Lua gives no place for is told with its file and line all the same", function()
    local node = deploy "\nfunction main.on:act(missing) for _ in ipairs(missing) do end end"
    assert.matches("^script.lua:2: attempt to index", node:error_of("call", node:start("/main"), "act").message)
  end)

  it("in a request is logged with its traceback if it is a bug, and leaves no fault", function()
    local node = deploy [[
      function main:helper() return self.state.no.such end
      function main.on:bug() self:helper() end
      function main.on:failure() error { code = "no" } end
    ]]
    node:error_of("call", node:start("/main"), "failure")
    assert.are.same({}, node:logs())
    assert.matches("script.lua:1", node:error_of("call", "/main", "bug").message, 1, true)
    local lines = node:logs()
    assert.are.same({ 1, "error", "/main" }, { #lines, lines[1].level, lines[1].path })
    assert.matches("script.lua:2", lines[1].fields.traceback, 1, true)
    assert.are.same({}, node:faults())
  end)

  it("that is a step's own bad_value or limit keeps its code, and is a bug only there", function()
    local node = deploy([[
      function main.on:bad_value() return print end
      function main.on:limit() return ("x"):rep(2000) end
      function main:run(name)
        if name then self:send("/trace", "note", name == "limit" and ("x"):rep(2000) or print) end
        self:sleep("1d")
      end
    ]], { message_bytes = 1000 })
    node:start("/main")
    for _, code in ipairs { "bad_value", "limit" } do
      local caller = node:ask("/main", code)
      assert.are.equal(code, node:error_of("result", caller).code)
      assert.are.equal("failed", node:status(caller))
      local own = node:inspect(node:start("/main:" .. code, code))
      assert.are.same({ "stalled", code }, { own.status, own.error.code })
    end
  end)

  it("that a script raises with the code limit is a failure", function()
    local node = deploy [[ function main:run() error { code = "limit" } end ]]
    assert.are.equal("failed", node:status(node:start("/main")))
  end)

  it("that holds what is no value reaches the caller as bad_value", function()
    local node = deploy [[ function main.on:act() error { code = "no", retry = print } end ]]
    assert.are.equal("bad_value", node:error_of("call", node:start("/main"), "act").code)
  end)
end)

modes.describe("a one-way message or hook that raises", function(deploy)
  local PICKY = [[
    function main:init() self.state.taken = stemma.list() end
    function main.on:take(item)
      table.insert(self.state.taken, item)
      if self.state.mended then return end
      if item == "bug" then error("a bug") end
      if item == "failure" then error { code = "picky" } end
    end
    function main.on:mend() self.state.mended = true end
    function main.on:post(item) self:send(self.path, "take", item) end
    function main.on:child() self:spawn("nap:n", { sleep = 0, value = "napped" }) end
    function main.when:ended(peer, outcome)
      assert(self.state.mended)
      table.insert(self.state.taken, peer .. " " .. outcome.result)
    end
  ]]

  local function picky(limits)
    local node = deploy(PICKY, limits)
    node:start("/main")
    return node
  end

  it("is kept with its error, and the instance lives on", function()
    local node = picky()
    node:send("/main", "take", "failure")
    node:call("/main", "post", "bug")
    node:send("/main", "take", "good")
    assert.are.same({ "good" }, node:state("/main").taken)
    local faults = node:faults("/main")
    assert.are.equal(2, #faults)
    local function summary(fault) return { fault.path, fault.name, fault.payload, fault.error.code, fault.sender } end
    assert.are.same({ "/main", "take", "failure", "picky" }, summary(faults[1]))
    assert.are.same({ "/main", "take", "bug", "failed", "/main" }, summary(faults[2]))
  end)

  it("runs again, once, when it is redelivered", function()
    local node = picky()
    node:send("/main", "take", "failure")
    node:send("/main", "take", "bug")
    node:call("/main", "mend")
    assert.are.equal(1, node:redeliver("/main", node:faults("/main")[2].id))
    assert.are.same({ "bug" }, node:state("/main").taken)
    assert.are.equal(1, node:redeliver("/main"))
    assert.are.equal(0, node:redeliver("/main"))
    assert.are.same({ "bug", "failure" }, node:state("/main").taken)
    assert.are.same({}, node:faults("/main"))
  end)

  it("is kept again if it raises again", function()
    local node = picky()
    node:send("/main", "take", "failure")
    node:redeliver("/main")
    assert.are.equal(1, #node:faults("/main"))
  end)

  it("is redelivered as the same hook", function()
    local node = picky()
    node:call("/main", "child")
    node:advance(1)
    assert.are.equal("ended", node:faults("/main")[1].name)
    node:call("/main", "mend")
    node:redeliver("/main")
    assert.are.same({ "/main/nap:n napped" }, node:state("/main").taken)
  end)

  it("is listed also when its instance was a child", function()
    local node = deploy [[
      local brief = stemma.process("brief")
      function brief.on:stop() self:finish() end
      function main:run()
        local it = self:spawn("brief:it")
        self:send(it, "unheard", 1)
        self:call(it, "stop")
      end
    ]]
    node:main()
    local faults = node:faults()
    assert.are.same({ 1, "/main/brief:it" }, { #faults, faults[1].path })
  end)

  it("outlasts its instance's record, and later lives of its path", function()
    local node = deploy [[
      local brief = stemma.process("brief", { on_demand = true, keep = 0 })
      function brief.on:stop() self:finish() end
      function main.on:stop() self:finish() end
    ]]
    node:start("/main")
    for life, path in ipairs { "/brief", "/brief", "/main", "/brief" } do
      node:send(path, "unheard", life)
      if life < 4 then node:call(path, "stop") end
      node:advance("1d")
    end
    local function lives(options)
      local all = {}
      for i, fault in ipairs(node:faults("/", options)) do all[i] = fault.payload end
      return all
    end
    node:advance("10d")
    assert.are.equal("not_found", node:error_of("inspect", "/main").code)
    assert.are.same({}, node:list("/main"))
    assert.are.same({ 1, 2, 4, 3 }, lives())
    assert.are.same({ { 1, 2, 4 }, { 3 } }, { lives { limit = 1 }, lives { limit = 1, after = "/brief" } })
    node:advance("17d1h")
    assert.are.same({ 4, 3 }, lives())
    node:advance("2d")
    assert.are.same({}, lives())
  end)

  it("is kept 30 days", function()
    local node = picky()
    node:send("/main", "take", "failure")
    node:advance("29d23h")
    assert.are.equal(1, #node:faults("/main"))
    node:advance("2h")
    assert.are.same({}, node:faults("/main"))
    assert.are.equal(0, node:redeliver("/main"))
  end)

  it("is kept with its payload when it raises after a wait", function()
    local node = deploy [[
      function main.on:late(payload)
        payload.n = 2
        self:sleep(5)
        error { code = "late" }
      end
    ]]
    node:send(node:start("/main"), "late", { n = 1 })
    node:advance(5)
    assert.are.same({ n = 1 }, node:faults("/main")[1].payload)
  end)
end)

modes.describe("an error in init or run", function(deploy)
  for _, place in ipairs { "init", "run" } do
    local function script(options, statement)
      return ([[
        local job = stemma.process("job", %s)
        function job:%s()
          self.state.touched = true
          self:send("/trace", "note", "sent")
          %s
        end
      ]]):format(options, place, statement)
    end

    it("ends the instance as failed if it is a failure in " .. place, function()
      local node = deploy(script("{}", 'error { code = "no", why = 1 }'))
      local err = node:error_of("result", node:start("/job"))
      assert.are.same({ "no", 1, "/job" }, { err.code, err.why, err.source })
      local seen = node:inspect("/job")
      assert.are.same({ "failed", "no", {} }, { seen.status, seen.error.code, seen.state })
      assert.are.same({}, node:notes())
    end)

    it("stalls the instance if it is a bug in " .. place, function()
      local node = deploy(script("{}", 'error("oops")'))
      local seen = node:inspect(node:start("/job"))
      assert.are.same({ "stalled", {} }, { seen.status, seen.state })
      assert.matches("script.lua:5: oops", seen.error.message, 1, true)
      assert.are.same({}, node:notes())
    end)

    it('fails the instance if it is a bug in ' .. place .. ' and on_bug is "fail"', function()
      local node = deploy(script('{ on_bug = "fail" }', 'error("oops")'))
      assert.are.equal("failed", node:error_of("result", node:start("/job")).code)
      assert.are.equal("failed", node:status("/job"))
    end)

    it("keeps the step of " .. place .. " if it comes from self:fail", function()
      local node = deploy(script("{}", 'return self:fail { code = "no" }'))
      assert.are.equal("no", node:error_of("result", node:start("/job")).code)
      assert.are.same({ touched = true }, node:state("/job"))
      assert.are.same({ "sent" }, node:notes())
    end)
  end
end)

modes.describe("a root that fails", function(deploy)
  it("is logged, unless somebody waits for its result", function()
    local node = deploy [[
      function main:run()
        self:sleep(1)
        error { code = "unpaid", message = "no payment" }
      end ]]
    node:error_of("result", node:start("/main:awaited"))
    node:start("/main:alone")
    node:advance(1)
    local logs = node:logs()
    assert.are.equal(1, #logs)
    assert.are.same({ "/main:alone", "warn", "failed: no payment" }, { logs[1].path, logs[1].level, logs[1].text })
  end)
end)

modes.describe("a stalled instance", function(deploy)
  local BUGGY_FOR_A_MINUTE = [[
    function main:run()
      self.state.mail = stemma.list()
      local child, tries = self:spawn("idle:child"), 0
      self:after(20, "add", "timer")
      self:undo(function() note(self, "undone") end)
      local answer = self:call(child, "slow", 10)
      tries = tries + 1
      self.state.passed = true
      self:send("/trace", "note", "passed")
      assert(elapsed(self) >= 60, "too early")
      self:sleep(1)
      return { answer = answer, tries = tries, mail = self.state.mail }
    end
    function main.on:add(item) table.insert(self.state.mail, item) end
  ]]

  local function stalled()
    local node = deploy(BUGGY_FOR_A_MINUTE)
    node:start("/main")
    node:advance(15)
    node:send("/main", "add", "letter")
    node:advance(15)
    assert.are.equal("stalled", node:status("/main"))
    return node
  end

  it("stays before the step, with its state, mail and children whole", function()
    local node = stalled()
    node:advance("30d")
    assert.are.equal("stalled", node:status("/main"))
    assert.are.same({ mail = {} }, node:state("/main"))
    assert.are.equal(1, node:call("/main/idle:child", "echo", 1))
    assert.are.same({}, node:notes())
  end)

  it("stalls again if resume meets the same bug", function()
    local node = stalled()
    node:resume("/main")
    assert.are.equal("stalled", node:status("/main"))
    assert.are.same({ mail = {} }, node:state("/main"))
  end)

  it("tries the step again on resume, with its locals as they were", function()
    local node = stalled()
    node:resume("/main")
    node:advance(30)
    node:resume("/main")
    assert.are.same({ answer = "done", tries = 1, mail = { "letter", "timer" } }, node:result("/main"))
    assert.are.same({ "passed" }, node:notes())
  end)

  it("runs its undos if it is cancelled", function()
    local node = stalled()
    node:cancel("/main")
    assert.are.equal("cancelled", node:status("/main"))
    assert.are.equal("cancelled", node:status("/main/idle:child"))
    assert.are.same({ "undone" }, node:notes())
  end)

  it("keeps its callers and its parent waiting", function()
    local node = deploy [[
      local child = stemma.process("child")
      function child:init() assert(elapsed(self) > 0) end
      function child.on:ping() return "pong" end
      function main:run() return self:call(self:spawn("child:c"), "ping") end
    ]]
    node:start("/main")
    node:advance("1d")
    assert.are.equal("running", node:status("/main"))
    node:resume("/main")
    assert.are.equal("pong", node:result("/main"))
  end)
end)

modes.describe("self:fail in a handler", function(deploy)
  it("keeps the step, then answers the error or leaves a fault", function()
    local node = deploy [[
      function main.on:login()
        self.state.tries = (self.state.tries or 0) + 1
        self:send("/trace", "note", "denied")
        return self:fail { code = "denied", tries = self.state.tries }
      end
    ]]
    local err = node:error_of("call", node:start("/main"), "login")
    assert.are.same({ "denied", 1, "/main" }, { err.code, err.tries, err.source })
    node:send("/main", "login")
    assert.are.equal(2, node:faults("/main")[1].error.tries)
    assert.are.same({ tries = 2 }, node:state("/main"))
    assert.are.same({ "denied", "denied" }, node:notes())
  end)
end)

modes.describe("the mail of a stalled instance", function(deploy)
  it("does not include the reply that it stalled on", function()
    local node = deploy [[ function main:run() return self:await(self:spawn("nap", { sleep = 0 })).field end ]]
    assert.are.equal(0, node:why(node:start("/main")).chain[1].mail)
    node:send("/main", "later")
    assert.are.same({ "stalled", 1 }, { node:status("/main"), node:inspect("/main").mail })
  end)
end)
