local modes = require "spec.support.modes"

local ROUNDS = [[
  function main:init() self.state = { inits = (self.state.inits or 0) + 1, rounds = {}, mail = {} } end
  function main:run(round)
    table.insert(self.state.rounds, round)
    if round == 1 then
      self:spawn("nap:child", { sleep = 25, value = "napped" })
      self:after(15, "add", "timer")
    end
    self:undo(function() note(self, "undo of round " .. round) end)
    self:sleep(10)
    if round < 3 then
      self:send(self.path, "add", "letter " .. round)
      return self:renew(round + 1)
    end
    self:sleep("1d")
  end
  function main.on:add(item) table.insert(self.state.mail, item) end
  function main.on:await_round(round)
    self:wait(function() return #self.state.rounds >= round end)
    return elapsed(self)
  end
  function main.when:ended(_, outcome) table.insert(self.state.mail, outcome.result) end
]]

modes.describe("self:renew", function(deploy)
  it("starts run afresh, with the same state, mail, timers and children, and without init", function()
    local node = deploy(ROUNDS)
    node:start("/main", 1)
    for _ = 1, 6 do node:advance(5) end
    assert.are.same(
      { inits = 1, rounds = { 1, 2, 3 }, mail = { "letter 1", "timer", "letter 2", "napped" } },
      node:state("/main")
    )
  end)

  it("keeps waiting handlers", function()
    local node = deploy(ROUNDS)
    local waiter = node:ask(node:start("/main", 1), "await_round", 3)
    node:advance(15)
    node:restart()
    assert.are.equal(20, node:result(waiter))
  end)

  it("drops the undos of earlier rounds", function()
    local node = deploy(ROUNDS)
    node:start("/main", 1)
    node:advance(25)
    node:cancel("/main")
    assert.are.same({ "undo of round 3" }, node:notes())
  end)

  it("keeps the future of the instance, and lets the new run await an old child by path", function()
    local node = deploy [[
      local loop = stemma.process("loop")
      function loop:run(child)
        if not child then return self:renew(self:spawn("nap", { sleep = 3, value = "napped" }).path) end
        return self:await(child)
      end
      function main:run() return self:await(self:spawn("loop")) end
    ]]
    assert.are.equal("napped", node:main())
  end)

  it("does not hand the new run an answer that was meant for the old", function()
    local node = deploy [[
      function main:run(again)
        if again then return self:call("/idle", "echo", "new") end
        self:request("/idle", "slow", 3)
        return self:renew(true)
      end
    ]]
    node:start("/idle")
    assert.are.equal("new", node:main())
  end)

  it("drops history, but for the last 100 steps", function()
    local node = deploy [[
      function main:run(round)
        self:sleep(round <= 500 and 1 or "1d")
        return self:renew(round + 1)
      end
    ]]
    node:start("/main", 1)
    node:advance(500)
    local steps = #node:history("/main")
    assert.is_true(steps >= 100 and steps < 500, "history has " .. steps .. " steps")
  end)

  it("lets mail in between rounds that never wait", function()
    local node = deploy [[
      function main:run(round)
        if round == 1 then self:send(self.path, "stop") end
        if self.state.stopped or round == 1000 then return self.state.stopped end
        return self:renew(round + 1)
      end
      function main.on:stop() self.state.stopped = true end
    ]]
    assert.is_true(node:main(1))
  end)

  it("is a bug in a handler", function()
    local node = deploy [[ function main.on:act() return self:renew() end ]]
    assert.are.equal("failed", node:error_of("call", node:start("/main"), "act").code)
  end)

  it("does not bring back a run that was cancelled", function()
    local node = deploy [[
      function main:run()
        pcall(self.sleep, self, "1d")
        return self:renew()
      end
    ]]
    node:cancel(node:start("/main"))
    assert.are.equal("cancelled", node:status("/main"))
  end)
end)
