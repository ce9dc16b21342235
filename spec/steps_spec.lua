local modes = require "spec.support.modes"

modes.describe("a step", function(deploy)
  local EFFECTS = [[
    function main:init()
      self.state = { n = 0, list = { "a", "b" }, gone = true, timer = self:after(5, "tick", "old timer") }
      self:spawn("idle:old")
    end
    function main.on:tick(which) note(self, which) end
    function main.on:act(fails)
      self.state.n, self.state.gone, self.state.new = 1, nil, { deep = {} }
      table.insert(self.state.list, 1, "z")
      self:send("/trace", "note", "sent")
      self:request("/trace", "note", "requested")
      self:spawn("idle:new")
      self:spawn("/idle:root")
      self:after(1, "tick", "new timer")
      self:clear(self.state.timer)
      self:terminate(self.path .. "/idle:old")
      if fails then error { code = "no" } end
    end
  ]]

  local function running(node)
    local paths = {}
    for i, row in ipairs(node:list { process = "idle", status = "running" }) do paths[i] = row.path end
    return paths
  end

  it("that returns has all its effects", function()
    local node = deploy(EFFECTS)
    node:call(node:start("/main"), "act")
    node:advance(10)
    local state = node:state("/main")
    assert.are.same({ n = 1, list = { "z", "a", "b" }, new = { deep = {} }, timer = state.timer }, state)
    assert.are.same({ "sent", "requested", "new timer" }, node:notes())
    assert.are.same({ "/idle:root", "/main/idle:new" }, running(node))
  end)

  it("that raises has none of them", function()
    local node = deploy(EFFECTS)
    local before = node:state(node:start("/main"))
    assert.are.equal("no", node:error_of("call", "/main", "act", true).code)
    node:advance(10)
    assert.are.same(before, node:state("/main"))
    assert.are.same({ "old timer" }, node:notes())
    assert.are.same({ "/main/idle:old" }, running(node))
  end)

  it("that raised can be done again", function()
    local node = deploy(EFFECTS)
    node:error_of("call", node:start("/main"), "act", true)
    node:call("/main", "act")
    assert.are.same({ "/idle:root", "/main/idle:new" }, running(node))
  end)

  it("that raises neither finishes nor replaces the state", function()
    local node = deploy [[
      function main:init() self.state.n = 1 end
      function main.on:act()
        self.state = { n = 2 }
        self:finish("early")
        error { code = "no" }
      end
    ]]
    node:error_of("call", node:start("/main"), "act")
    assert.are.equal("running", node:status("/main"))
    assert.are.same({ n = 1 }, node:state("/main"))
  end)

  it("is not undone by an error that the script catches", function()
    local node = deploy [[
      function main.on:act()
        pcall(function()
          self.state.n = 1
          self:send("/trace", "note", "sent")
          error { code = "no" }
        end)
      end
    ]]
    node:call(node:start("/main"), "act")
    assert.are.same({ n = 1 }, node:state("/main"))
    assert.are.same({ "sent" }, node:notes())
  end)

  for what, wait in pairs {
    ["a sleep"] = "self:sleep(1)",
    ["a sleep of no time"] = "self:sleep(0)",
    ["a predicate that already holds"] = "self:wait(function() return true end)",
    ["a future that is already done"] = "self:await(done)",
    ["an empty list"] = "self:all {}",
  } do
    it("ends at " .. what, function()
      local node = deploy([[
        function main.on:act()
          local done = self:request("/trace", "note", "first")
          self:await(done)
          self.state.before = true
          ]] .. wait .. [[

          self.state.after = true
          error { code = "no" }
        end
      ]])
      assert.are.equal("no", node:error_of("call", node:start("/main"), "act").code)
      assert.are.same({ before = true }, node:state("/main"))
    end)
  end

  it("that is undone leaves a waiting run's view of the state whole", function()
    local node = deploy [[
      function main:run()
        self.state.box = { n = 1 }
        local box = self.state.box
        self:wait(function() return self.state.go end)
        return { n = box.n, same = box == self.state.box }
      end
      function main.on:spoil()
        self.state.box.n = 2
        self.state.box = {}
        error { code = "no" }
      end
      function main.on:go() self.state.go = true end
    ]]
    node:error_of("call", node:start("/main"), "spoil")
    node:send("/main", "go")
    assert.are.same({ n = 1, same = true }, node:result("/main"))
  end)

  it("happens once, however often the node restarts", function()
    local node = deploy [[
      function main:run()
        local sum = 0
        for i = 1, 5 do
          sum = sum + i
          self:send("/trace", "note", i)
          self:sleep(1)
        end
        return sum
      end
    ]]
    node:start("/main")
    for workers = 1, 4 do
      node:restart { workers = workers }
      node:advance(1)
    end
    assert.are.equal(15, node:result("/main"))
    assert.are.same(modes.sequence(5), node:notes())
  end)
end)

modes.describe("messages", function(deploy)
  for what, spawn in pairs {
    ["a child"] = 'self:spawn("idle:to")',
    ["a child placed anywhere"] = 'self:spawn("idle:to", nil, { place = "anywhere" })',
    ["a root"] = 'self:spawn("/idle:to")',
  } do
    it("reach " .. what .. " after its spawn and in the order sent", function()
      local node = deploy([[
        function main:run()
          local future = ]] .. spawn .. [[

          for i = 1, 90 do
            local to = i % 2 == 0 and future or future.path
            if i % 3 == 0 then self:request(to, "add", i) else self:send(to, "add", i) end
            if i % 20 == 0 then self:sleep(0) end
          end
          self:call(future, "echo")
          return self:query(future, "items")
        end
      ]])
      assert.are.same(modes.sequence(90), node:main())
    end)
  end

  it("from several senders keep each sender's order", function()
    local node = deploy [[
      local sender = stemma.process("sender")
      function sender:run()
        for i = 1, 30 do
          self:send(self.parent, "add", i)
          if i % 7 == 0 then self:sleep(0) end
        end
      end
      function main.on:add(i)
        self.state[self.sender] = self.state[self.sender] or {}
        table.insert(self.state[self.sender], i)
      end
      function main:run()
        local senders = {}
        for i = 1, 4 do senders[i] = self:spawn("sender:" .. i, nil, { place = "anywhere" }) end
        self:all(senders)
        return self.state
      end
    ]]
    local heard = node:main()
    for i = 1, 4 do assert.are.same(modes.sequence(30), heard["/main/sender:" .. i]) end
  end)

  it("are copied as they are sent", function()
    local node = deploy [[
      function main:run()
        local to, payload = self:spawn("idle"), { n = 1 }
        self:send(to, "add", payload)
        payload.n = 2
        self:call(to, "add", payload)
        return self:query(to, "items")
      end
    ]]
    assert.are.same({ { n = 1 }, { n = 2 } }, node:main())
  end)
end)

modes.describe("self", function(deploy)
  it("tells the time of the step, in Unix seconds", function()
    local node = deploy [[
      function main:run()
        local before = self:now()
        self:sleep("1500ms")
        return { before, self:now() }
      end
    ]]
    assert.are.same({ modes.EPOCH, modes.EPOCH + 1.5 }, node:main())
  end)

  it("makes ids that never repeat, and remembers them across waits", function()
    local node = deploy [[
      function main.on:ids()
        local first, second = self:uuid(), self:uuid()
        self.state.first = first
        self:sleep(1)
        assert(self.state.first == first)
        return { first, second, self:uuid() }
      end
    ]]
    local seen = {}
    for _, path in ipairs { node:start("/main:a"), node:start("/main:b"), "/main:a", "/main:b" } do
      for _, id in ipairs(node:call(path, "ids")) do
        assert.matches("^%x+%-%x+%-%x+%-%x+%-%x+$", id)
        assert.is_nil(seen[id])
        seen[id] = true
      end
      node:restart()
    end
  end)

  it("logs a line once, with its level and fields, and not again in recovery", function()
    local node = deploy [[
      function main:run()
        self:log("warn", "low stock", { left = 2 })
        self:sleep(10)
        print("woke", 1)
      end
    ]]
    node:start("/main")
    node:restart()
    node:result("/main")
    local lines = node:logs()
    assert.are.equal(2, #lines)
    assert.are.same(
      { "/main", "warn", "low stock", { left = 2 } },
      { lines[1].path, lines[1].level, lines[1].text, lines[1].fields }
    )
    assert.are.same({ "info", "woke\t1" }, { lines[2].level, lines[2].text })
  end)

  it("logs the lines of a step that is undone", function()
    local node = deploy [[
      function main.on:act()
        self:log("info", "about to refuse")
        error { code = "no" }
      end
    ]]
    node:error_of("call", node:start("/main"), "act")
    assert.are.equal("about to refuse", node:logs()[1].text)
  end)

  for _, call in ipairs {
    'self:log("loud", "text")',
    'self:send("no path!", "add")',
    'self:send(nil, "add")',
    'self:send("/trace")',
    'self:call("/trace", "note", 1, { timeuot = 1 })',
    'self:call("/trace", "note", 1, { timeout = "soon" })',
    'self:spawn("idle", nil, { plcae = "anywhere" })',
    'self:spawn("idle", nil, { place = "elsewhere" })',
    'self:spawn("idle", nil, { restart = { attempts = -1 } })',
    'self:spawn("/trace/idle:x")',
    "self:sleep()",
    "self:sleep(0 / 0)",
    'self:sleep { at = "tomorrow" }',
    'self:every(0, "tick")',
    'self:every({ cron = "61 * * * *" }, "tick")',
    'self:every({ cron = "0 9 * * *", zone = "Mars/Olympus" }, "tick")',
    'self:wait("ready")',
    'self:undo("later")',
    "self:await(5)",
    "self:all(5)",
    "self:any {}",
    "self:map({ 1 }, function() end, 0)",
  } do
    it("refuses " .. call .. " with bad_value, naming the line", function()
      local node = deploy("\nfunction main.on:act() " .. call .. " end")
      local err = node:error_of("call", node:start("/main"), "act")
      assert.are.equal("bad_value", err.code)
      assert.matches("script.lua:2", err.message, 1, true)
    end)
  end
end)
