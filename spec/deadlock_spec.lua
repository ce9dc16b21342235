local modes = require "spec.support.modes"

local PEERS = [[
  local peer = stemma.process("peer", { on_demand = true })
  function peer.on:ping() self.state.pinged = true end
  function peer.on:visit(plan)
    self:sleep(plan.after or 1)
    local ping = self:request(plan.to, "ping", nil, { timeout = plan.call_timeout })
    if plan.alternative then return (self:any { ping, self:spawn("nap", { sleep = plan.alternative }) }) end
    if plan.twice then return (self:any { ping, self:request(plan.to, "ping") }) end
    if plan.all then return #self:all { ping, self:spawn("nap", { sleep = 2 }) } end
    self:await(ping, plan.timeout)
  end
  function main:run(plans)
    local visits, out = {}, { codes = {} }
    for i, plan in ipairs(plans) do
      plan.to = "/peer:" .. i % #plans + 1
      visits[i] = self:request("/peer:" .. i, "visit", plan)
    end
    for i, visit in ipairs(self:settle(visits)) do
      out.codes[i] = visit.ok and "ok" or visit.error.code
      out.cycle = out.cycle or visit.error and visit.error.cycle
    end
    out.at = elapsed(self)
    return out
  end
]]

local function sorted(list)
  table.sort(list)
  return list
end

modes.describe("a cycle of waits", function(deploy)
  for _, size in ipairs { 1, 2, 5 } do
    it(("among %d raises deadlock in one call, which is withdrawn"):format(size), function()
      local node = deploy(PEERS)
      local plans, paths, codes = {}, {}, {}
      for i = 1, size do plans[i], paths[i], codes[i] = {}, "/peer:" .. i, i == 1 and "deadlock" or "ok" end
      local out = node:main(plans)
      for i, code in ipairs(out.codes) do
        assert.are.equal(code == "ok", node:state(paths[i % size + 1]).pinged or false)
      end
      assert.are.same(codes, sorted(out.codes))
      assert.are.same(paths, sorted(out.cycle))
      assert.is_true(out.at <= 2)
    end)
  end

  it("is found when its last wait comes much later", function()
    local out = deploy(PEERS):main { {}, { after = 3600 } }
    assert.are.same({ "deadlock", "ok" }, sorted(out.codes))
    assert.is_true(out.at <= 3601)
  end)

  it("is found through all", function()
    assert.are.same({ "deadlock", "ok" }, sorted(deploy(PEERS):main({ { all = true }, {} }).codes))
  end)

  it("is found through an any whose alternatives are all in it", function()
    assert.are.same({ "deadlock", "ok" }, sorted(deploy(PEERS):main({ { twice = true }, {} }).codes))
  end)

  it("is found through a handler that awaits a child which calls back", function()
    local node = deploy [[
      local child = stemma.process("child")
      function child:run() self:call(self.parent, "ping") end
      function main.on:ping() self.state.pinged = true end
      function main.on:work() self:await(self:spawn("child:c", nil, { place = "anywhere" })) end
    ]]
    local err = node:error_of("call", node:start("/main"), "work")
    assert.are.same({ "deadlock", "/main/child:c" }, { err.code, err.source })
    assert.are.same({ "/main", "/main/child:c" }, sorted(err.cycle))
    assert.is_nil(node:state("/main").pinged)
  end)

  it("spares a caller that only waits behind it", function()
    local node = deploy(PEERS)
    node:start("/main", { {}, { after = 5 } })
    node:advance(2)
    local bystander = node:ask("/peer:1", "ping")
    assert.are.same({ "deadlock", "ok" }, sorted(node:result("/main").codes))
    assert.is_nil(node:result(bystander))
  end)

  it("is found each time that it forms", function()
    local node = deploy [[
      function main.on:ping() end
      function main.on:again()
        local codes = {}
        for i = 1, 3 do codes[i] = raised(self.call, self, self.path, "ping").code end
        return codes
      end
    ]]
    assert.are.same({ "deadlock", "deadlock", "deadlock" }, node:call(node:start("/main"), "again"))
  end)
end)

modes.describe("no deadlock is raised", function(deploy)
  for _, kind in ipairs { "timeout", "call_timeout" } do
    it("where one wait has a " .. kind, function()
      assert.are.same({ codes = { "timeout", "ok" }, at = 61 }, deploy(PEERS):main { { [kind] = 60 }, {} })
    end)
  end

  it("where an any has a live alternative", function()
    assert.are.same({ codes = { "ok", "ok" }, at = 61 }, deploy(PEERS):main { { alternative = 60 }, {} })
  end)

  it("where run awaits a child that calls back", function()
    local node = deploy [[
      local child = stemma.process("child")
      function child:run() return self:call(self.parent, "slow") end
      function main.on:slow()
        self:sleep(60)
        return "answered"
      end
      function main:run() return self:await(self:spawn("child")) end
    ]]
    assert.are.equal("answered", node:main())
  end)

  it("where the caller has given up its turn", function()
    local node = deploy [[
      function main.on:ping() return "pong" end
      function main.on:work()
        local reply = self:request(self.path, "ping")
        self:wait(function() return reply.done end)
        return self:await(reply)
      end
    ]]
    assert.are.equal("pong", node:call(node:start("/main"), "work"))
  end)

  it("where a handler queries its caller", function()
    local node = deploy [[
      local child = stemma.process("child")
      function child.on:look() return self:query(self.sender, "name") end
      function main.query:name() return "main" end
      function main.on:work() return self:call(self:spawn("child"), "look") end
    ]]
    assert.are.equal("main", node:call(node:start("/main"), "work"))
  end)

  it("for a long chain of calls that ends in a sleep", function()
    local node = deploy [[
      local link = stemma.process("link", { on_demand = true })
      function link.on:pass(n)
        if n > 0 then return self:call("/link:" .. n - 1, "pass", n - 1) + 1 end
        self:sleep("1h")
        return 0
      end
    ]]
    assert.are.equal(30, node:call("/link:30", "pass", 30))
  end)
end)

modes.describe("a request that its receiver's ending holds up", function(deploy)
  local SOURCE = [[
    function main:run(how)
      local options = { timeout = how == "timed" and 5 or nil, undo = function() note(self, "released") end }
      if how == "own" or how == "timed" then self:call(self.path, "reserve", nil, options) end
      self:await(self:spawn("child:c", how))
    end
    function main.on:reserve() self:wait(function() return false end) end
    function main.when:missing() self:wait(function() return false end) end
    stemma.process("child").run = function(self, how)
      self:undo(function() note(self, "undone") end)
      if how == "undo" then self:call(self.parent, "reserve", nil, { undo = function() note(self, "released") end }) end
      local to = how == "missing" and self.parent .. "/idle:x" or self.parent
      self:shield(function() note(self, raised(self.call, self, to, "reserve").code) end)
    end
  ]]

  local NOTES = { own = {}, timed = {}, undo = { "undone" }, shield = { "deadlock" }, missing = { "ended" } }

  for how, notes in pairs(NOTES) do
    it("does not keep that ending from its end: " .. how, function()
      local node = deploy(SOURCE)
      node:cancel(node:start("/main", how))
      assert.are.equal("cancelled", node:error_of("result", "/main").code)
      assert.are.same(notes[1], node:notes()[1])
      assert.is_nil(table.concat(node:notes()):find("released"))
    end)
  end
end)
