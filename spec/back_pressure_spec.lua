local modes = require "spec.support.modes"

local MAILBOX, FLOOD = 5, 40

local FLOODERS = [[
  local function flood(self, to)
    for i = 1, ]] .. FLOOD .. [[ do
      self:send(to, "add", i)
      self.state.sent = i
      self:sleep(1)
    end
  end
  function main:init() self.state.items = stemma.list() end
  function main:run(to)
    if to then
      self:undo(function() flood(self, to) end)
      flood(self, to)
    end
    self:sleep("10d")
  end
  function main.on:add(item) table.insert(self.state.items, item) end
  function main.on:flood(to) flood(self, to) end
  function main.on:burst(to)
    for i = 1, ]] .. FLOOD .. [[ do self:send(to, "add", i) end
    return "all sent"
  end
  function main.on:relay(plan) return self:call(plan.to, plan.name, plan.payload) end
  function main.on:await_flood() self:await(self:spawn("flooder", self.path, { place = "anywhere" })) end
  function main.query:sent() return self.state.sent end
  local flooder = stemma.process("flooder")
  function flooder:run(to) flood(self, to) end
]]

modes.describe("a full mailbox", function(deploy)
  local function open()
    local node = deploy(FLOODERS, { mailbox = MAILBOX })
    for _, id in ipairs { "a", "b", "c" } do node:start("/main:" .. id) end
    return node, function(path) return node:state(path).items end
  end

  local function held()
    local node, items = open()
    node:suspend("/main:a")
    node:start("/main:sender", "/main:a")
    node:advance(2 * FLOOD)
    return node, items
  end

  it("answers an outside client full, until there is room", function()
    local node, items = open()
    node:suspend("/main:a")
    for i = 1, MAILBOX do node:send("/main:a", "add", i) end
    assert.are.equal("full", node:error_of("send", "/main:a", "add", "refused").code)
    assert.are.equal("full", node:error_of("call", "/main:a", "add", "refused").code)
    assert.is_nil(node:query("/main:a", "sent"))
    node:resume("/main:a")
    node:send("/main:a", "add", MAILBOX + 1)
    assert.are.same(modes.sequence(MAILBOX + 1), items("/main:a"))
  end)

  it("answers a client full behind large mail, and still serves others", function()
    local node, large = deploy(nil, { step_bytes = 4 << 20 }), ("x"):rep(1 << 20)
    node:send(node:start("/idle:busy"), "slow", 60)
    for _ = 1, 4 do node:send("/idle:busy", "echo", large) end
    local answers = {}
    answers.busy = node:error_of("send", "/idle:busy", "echo", large).code
    answers.other = #node:call(node:start("/idle:other"), "echo", large)
    assert.are.same({ busy = "full", other = #large }, answers)
    node:advance(60)
    assert.are.equal(1, node:call("/idle:busy", "echo", 1))
  end)

  it("slows an instance that sends there, and loses nothing", function()
    local node, items = held()
    local sent = node:query("/main:sender", "sent")
    assert.is_true(sent >= MAILBOX and sent <= 2 * MAILBOX, "sent " .. sent)
    node:resume("/main:a")
    node:advance(FLOOD)
    assert.are.same(modes.sequence(FLOOD), items("/main:a"))
  end)

  it("never blocks a send within a step", function()
    local node, items = open()
    node:suspend("/main:a")
    assert.are.equal("all sent", node:call("/main:b", "burst", "/main:a"))
    node:resume("/main:a")
    assert.are.same(modes.sequence(FLOOD), items("/main:a"))
  end)

  it("lets its senders go when its instance ends", function()
    local node = held()
    node:terminate("/main:a")
    node:advance(FLOOD)
    assert.are.equal(FLOOD, node:query("/main:sender", "sent"))
  end)

  it("holds neither the cancellation of a sender nor its undos", function()
    local node = held()
    node:cancel("/main:sender")
    node:advance(FLOOD)
    assert.are.same({ "cancelled", FLOOD }, { node:status("/main:sender"), node:query("/main:sender", "sent") })
  end)

  it("does not stop its own instance being cancelled", function()
    local node = held()
    node:cancel("/main:a")
    assert.are.equal("cancelled", node:status("/main:a"))
  end)

  local FLOOD_A = { to = "/main:b", name = "flood", payload = "/main:a" }
  for what, ask in pairs {
    ["is itself"] = { "flood", "/main:a" },
    ["calls it"] = { "relay", FLOOD_A },
    ["calls it through another"] = { "relay", { to = "/main:c", name = "relay", payload = FLOOD_A } },
    ["awaits it"] = { "await_flood" },
  } do
    it("does not hold a sender while the receiver " .. what, function()
      local node, items = open()
      node:call("/main:a", ask[1], ask[2])
      assert.are.same(modes.sequence(FLOOD), items("/main:a"))
      assert.is_true(node:elapsed() <= FLOOD + 1)
    end)
  end

  it("lets a held sender go when the receiver comes to wait for it", function()
    local node = deploy(FLOODERS .. [[
      function main.on:call_later(to)
        self:sleep(100)
        self:call(to, "add", "called")
      end
    ]], { mailbox = MAILBOX })
    local caller = node:ask(node:start("/main:a"), "call_later", node:start("/main:b"))
    node:send("/main:b", "flood", "/main:a")
    node:result(caller)
    assert.are.same(modes.sequence(FLOOD), node:state("/main:a").items)
  end)

  it("does not hold for ever two instances that flood each other", function()
    local node, items = open()
    node:send("/main:a", "flood", "/main:b")
    node:send("/main:b", "flood", "/main:a")
    node:advance(3 * FLOOD)
    assert.are.same({ modes.sequence(FLOOD), modes.sequence(FLOOD) }, { items("/main:a"), items("/main:b") })
  end)
end)

modes.describe("a held sender", function(deploy)
  it("that restarts answers queries", function()
    local node = deploy([[
      function main:init() self:spawn("flaky:f", nil, { restart = { attempts = 1, backoff = 1 } }) end
      local flaky = stemma.process("flaky")
      function flaky:run()
        for i = 1, 9 do self:send("/idle", "add", i) end
        return self:fail { code = "down" }
      end
      function flaky.query:ping() return "pong" end
    ]], { mailbox = 4 })
    node:suspend(node:start("/idle"))
    node:start("/main")
    node:advance(2)
    assert.are.equal("pong", node:query("/main/flaky:f", "ping"))
  end)
end)

modes.describe("a full receiver that waits for a missing child of its sender", function(deploy)
  it("lets that sender go on to its hook", function()
    local node = deploy([[
      function main:run()
        self:send("/sink", "visit")
        for _ = 1, 9 do self:send("/sink", "drop") end
        return self:call("/sink", "drop")
      end
      function main.when:missing(segment) self:spawn(segment) end
      local sink = stemma.process("sink", { on_demand = true })
      function sink.on:visit() self.state.echo = self:call("/main/idle:x", "echo", 7) end
      function sink.on:drop() return self.state.echo end
    ]], { mailbox = 4 })
    assert.are.equal(7, node:main())
  end)
end)
