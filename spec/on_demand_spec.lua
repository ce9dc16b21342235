local modes = require "spec.support.modes"

local SITES = [[
  local device = stemma.process("device", { on_demand = true })
  function device:init(input) self.state = { input = input, items = stemma.list() } end
  function device.on:add(item)
    table.insert(self.state.items, item)
    return #self.state.items
  end
  function device.on:quit() self:finish() end
  function device.on:spawn(what) self:spawn(what, "again") end
  function device.query:items() return self.state.items end

  local site = stemma.process("site", { on_demand = true })
  function site:init() self.state.asked = stemma.list() end
  function site.when:missing(segment)
    table.insert(self.state.asked, segment)
    self:sleep(5)
    if segment == "device:broken" then error { code = "broken" } end
    if segment ~= "device:banned" then self:spawn(segment, "from the hook", { place = "anywhere" }) end
  end
  function site.on:own(segment) return self:call(self.path .. "/" .. segment, "add", "own") end
  function site.on:own_send(segment)
    self:send(self.path .. "/" .. segment, "add", "sent")
    return self:call(self.path .. "/" .. segment, "add", "called")
  end
  function site.on:hold(duration) self:sleep(duration) end
]]

modes.describe("a missing root", function(deploy)
  it("is created, with no input, by a call or a send", function()
    local node = deploy(SITES)
    assert.are.equal(1, node:call("/device:a", "add", "x"))
    node:send("/device:b", "add", "x")
    node:result(node:ask("/device:c", "add", "x"))
    for _, id in ipairs { "a", "b", "c" } do assert.are.same({ items = { "x" } }, node:state("/device:" .. id)) end
  end)

  it("is created once, however many write to it at once", function()
    local node = deploy(SITES .. [[
      function main:run()
        local callers = {}
        for i = 1, 8 do
          callers[i] = self:spawn("caller", { to = "/device", name = "add", payload = i }, { place = "anywhere" })
        end
        local counts = self:all(callers)
        table.sort(counts)
        return counts
      end
    ]])
    assert.are.same(modes.sequence(8), node:main())
  end)

  it("is not created by a query, an await, an inspection or a cancel", function()
    local node = deploy(SITES .. [[
      function main:run()
        self:cancel("/device")
        return { raised(self.query, self, "/device", "items").code, raised(self.await, self, "/device").code }
      end
    ]])
    assert.are.same({ "not_found", "not_found" }, node:main())
    assert.are.equal("not_found", node:error_of("query", "/device", "items").code)
    assert.are.equal("not_found", node:error_of("query", "/site/device", "items").code)
    assert.are.equal("not_found", node:error_of("inspect", "/device").code)
    assert.are.same({ {}, {} }, { node:list { process = "device" }, node:list { process = "site" } })
  end)

  it("is not created unless its process is on demand", function()
    local node = deploy()
    assert.are.equal("not_found", node:error_of("call", "/idle", "echo").code)
    assert.are.equal("not_found", node:error_of("send", "/idle", "echo").code)
  end)

  it("is not created again while its record stays", function()
    local node = deploy(SITES)
    node:call("/device", "add", 1)
    node:call("/device", "quit")
    assert.are.equal("ended", node:error_of("call", "/device", "add", 2).code)
    node:advance("8d")
    assert.are.equal(1, node:call("/device", "add", 3))
  end)
end)

modes.describe("a missing child", function(deploy)
  it("is spawned without a hook if its process is on demand, all down the path", function()
    local node = deploy(SITES)
    assert.are.equal(1, node:call("/device:a/device:b/device:c", "add", "x"))
    assert.are.equal("/device:a/device:b", node:inspect("/device:a/device:b/device:c").parent)
    node:cancel("/device:a")
    assert.are.equal("cancelled", node:status("/device:a/device:b/device:c"))
  end)

  it("is not_found without a hook if its process is any other", function()
    local node = deploy(SITES)
    assert.are.equal("not_found", node:error_of("call", "/device/idle:x", "echo").code)
    assert.are.equal("not_found", node:error_of("send", "/device/idle:x", "echo").code)
    assert.are.equal("not_found", node:error_of("call", "/device/undeployed", "echo").code)
  end)

  it("with no id is what the hook spawns, though the same name gives a fresh id elsewhere", function()
    local node = deploy [[
      function main.when:missing(segment)
        self:sleep(1)
        self:spawn(segment)
      end
      function main.on:spawn() return self:spawn("idle").path end
    ]]
    assert.are.equal(7, node:call(node:start("/main") .. "/idle", "echo", 7))
    assert.matches("^/main/idle:.", node:call("/main", "spawn"))
    assert.are.equal(2, node:inspect("/main").children)
  end)

  it("gets its messages, and no hook runs, if a handler has spawned it meanwhile", function()
    local node = deploy [[
      function main.when:missing(segment) note(self, segment) end
      function main.on:make()
        self:sleep(1)
        self:spawn("idle:x")
        self:sleep("1h")
      end
    ]]
    node:send(node:start("/main"), "make")
    assert.are.equal(7, node:result(node:ask("/main/idle:x", "echo", 7)))
    assert.are.equal(1, node:elapsed())
    node:advance("2h")
    assert.are.same({}, node:notes())
  end)

  it("is asked of the hook once, and then gets its messages in order", function()
    local node = deploy(SITES .. [[
      function main:run(path)
        for i = 1, 20 do
          self:send(path, "add", i)
          self:sleep(1)
        end
        self:call(path, "add", 21)
      end
    ]])
    local path = "/site:a/site:b/device:7"
    node:main(path)
    assert.are.same({ input = "from the hook", items = modes.sequence(21) }, node:state(path))
    assert.are.same({ "site:b" }, node:state("/site:a").asked)
    assert.are.same({ "device:7" }, node:state("/site:a/site:b").asked)
  end)

  it("may be of any process if the hook spawns it", function()
    assert.are.equal(1, deploy(SITES):call("/site/idle:x", "echo", 1))
  end)

  it("is not_found for all who wait if the hook declines, and is asked for again later", function()
    local node = deploy(SITES)
    local callers = { node:ask("/site/device:banned", "add"), node:ask("/site/device:banned/device", "add") }
    for _, caller in ipairs(callers) do assert.are.equal("not_found", node:error_of("result", caller).code) end
    assert.are.equal("not_found", node:error_of("call", "/site/device:banned", "add").code)
    assert.are.same({ "device:banned", "device:banned" }, node:state("/site").asked)
  end)

  it("is not_found if the hook raises, which leaves a fault", function()
    local node = deploy(SITES)
    assert.are.equal("not_found", node:error_of("call", "/site/device:broken", "add").code)
    assert.are.equal("broken", node:faults("/site")[1].error.code)
  end)

  it("waits for its parent's turn", function()
    local node = deploy(SITES)
    node:send("/site", "hold", 60)
    node:call("/site/device:7", "add", 1)
    assert.are.equal(65, node:elapsed())
  end)

  it("is created within the turn of its parent's own message", function()
    local node = deploy(SITES)
    assert.are.equal(1, node:call("/site", "own", "device:a"))
    assert.are.equal(2, node:call("/site", "own_send", "device:b"))
    assert.are.equal(1, node:call("/site", "own", "device:c/device:d"))
    assert.are.equal("not_found", node:error_of("call", "/site", "own", "device:banned").code)
    assert.are.same({ "device:a", "device:b", "device:c", "device:banned" }, node:state("/site").asked)
  end)

  it("is created within its parent's turn although another's message asked first", function()
    local node = deploy(SITES .. [[
      function site.on:own_later(segment)
        self:sleep(10)
        return self:call(self.path .. "/" .. segment, "add", "own")
      end
    ]])
    local own, other = node:ask("/site", "own_later", "device:a"), node:ask("/site/device:a", "add", "other")
    assert.are.equal(3, node:result(own) + node:result(other))
    assert.are.same({ "device:a" }, node:state("/site").asked)
  end)

  it("does not get a request that timed out meanwhile", function()
    local node = deploy(SITES)
    local err = node:error_of("result", node:ask("/site/device:7", "add", 1, { timeout = 2 }))
    assert.are.same({ "timeout", false }, { err.code, err.begun })
    assert.are.equal(1, node:call("/site/device:7", "add", 2))
  end)

  it("leaves nobody waiting if its parent ends first", function()
    local node = deploy(SITES)
    local caller = node:ask("/site/device:7", "add")
    node:cancel("/site")
    assert.are.equal("ended", node:error_of("result", caller).code)
  end)

  it("answers ended while its record stays, unless its parent spawns that name again", function()
    local node = deploy(SITES)
    node:call("/device/device:x", "quit")
    assert.are.equal("ended", node:error_of("call", "/device/device:x", "add").code)
    node:call("/device", "spawn", "device:x")
    assert.are.equal(1, node:call("/device/device:x", "add", 1))
    assert.are.equal("again", node:state("/device/device:x").input)
  end)

  it("holds its name against its parent's spawn once it is created", function()
    local node = deploy(SITES)
    node:call("/device/device:x", "add", 1)
    assert.are.equal("exists", node:error_of("call", "/device", "spawn", "device:x").code)
  end)

  it("is created by a conversation", function()
    local node = deploy(SITES .. [[ function main:run() return self:converse("/site/device:7") end ]])
    assert.are.equal("/site/device:7", node:main())
  end)
end)

modes.describe("messages for a child that is spawned while the store is asked for it", function(deploy)
  it("stay in order", function()
    local node = deploy(SITES .. [[
      function main:run()
        self:send(self.path .. "/device:1", "add", 1)
        self:send(self.path, "go")
        self:sleep(1)
        return self:query(self.path .. "/device:1", "items")
      end
      function main.on:go()
        self:send(self.path .. "/device:1", "add", 2)
        pcall(self.spawn, self, "device:1")
      end
    ]])
    assert.are.same({ 1, 2 }, node:main())
  end)
end)
