local modes = require "spec.support.modes"
local stemma = require "stemma"

local CLOCK = [[
  function main:init() self.state.fired = stemma.list() end
  function main.on:sleep(when)
    self:sleep(when)
    return elapsed(self)
  end
  function main.on:after(plan) return self:after(plan[1], "fire", plan[2]) end
  function main.on:every(period) return self:every(period, "fire") end
  function main.on:clear(id) self:clear(id) end
  function main.on:clear_later(plan)
    self:sleep(plan.after)
    self:clear(plan.id)
  end
  function main.on:fire(name) table.insert(self.state.fired, name or elapsed(self)) end
  function main.on:now() return self:now() end
]]

local function clock(deploy)
  local node = deploy(CLOCK)
  node:start("/main")
  return node, function() return node:state("/main").fired end
end

modes.describe("self:sleep", function(deploy)
  it("takes seconds, or a duration as text", function()
    local node, before = clock(deploy), 0
    for _, case in ipairs { { 2, 2 }, { 0.5, 0.5 }, { "250ms", 0.25 }, { "15m", 900 }, { "1h30m", 5400 },
      { "3d", 259200 } } do
      local after = node:call("/main", "sleep", case[1])
      assert.are.equal(case[2], after - before)
      before = after
    end
  end)

  it("takes a moment, as Unix seconds or ISO 8601 text", function()
    local node = clock(deploy)
    assert.are.equal(100, node:call("/main", "sleep", { at = modes.EPOCH + 100 }))
    assert.are.equal(3600, node:call("/main", "sleep", { at = "2030-01-07T01:00:00Z" }))
    assert.are.equal(7200, node:call("/main", "sleep", { at = "2030-01-07T04:00:00+02:00" }))
  end)

  it("is over at once if its moment has passed", function()
    assert.are.equal(0, clock(deploy):call("/main", "sleep", { at = "1999-01-01T00:00:00Z" }))
  end)

  it("keeps its due time across an outage, and wakes at once if that has passed", function()
    local node = clock(deploy)
    local first = node:ask("/main", "sleep", 100)
    node:restart { downtime = 60 }
    assert.are.equal(100, node:result(first))
    local second = node:ask("/main", "sleep", 100)
    node:restart { downtime = 500 }
    assert.are.equal(600, node:result(second))
  end)
end)

modes.describe("a timer", function(deploy)
  it("delivers its message once, when it is due", function()
    local node, fired = clock(deploy)
    node:call("/main", "after", { "10s", { n = 1 } })
    node:advance("9999ms")
    assert.are.same({}, fired())
    node:advance("1ms")
    assert.are.same({ { n = 1 } }, fired())
    node:advance("1d")
    assert.are.same({ { n = 1 } }, fired())
    assert.are.equal(0, node:inspect("/main").timers)
  end)

  it("fires in order of due time, then of setting, also after an outage", function()
    local node, fired = clock(deploy)
    for _, plan in ipairs { { 30, "d" }, { 10, "a" }, { 20, "b" }, { { at = modes.EPOCH + 20 }, "c" } } do
      node:call("/main", "after", plan)
    end
    node:restart { downtime = "1h" }
    assert.are.same({ "a", "b", "c", "d" }, fired())
  end)

  it("repeats at its period", function()
    local node, fired = clock(deploy)
    node:call("/main", "every", "10s")
    node:advance(25)
    node:advance(10)
    assert.are.same({ 10, 20, 30 }, fired())
  end)

  it("keeps its rhythm although its handler takes time, or fails", function()
    local node = deploy [[
      function main:init() self:every(10, "tick") end
      function main.on:tick()
        table.insert(self.state, elapsed(self))
        self:sleep(3)
        error { code = "no" }
      end
    ]]
    node:start("/main")
    node:advance(35)
    assert.are.same({ 10, 20, 30 }, node:state("/main"))
    assert.are.equal(3, #node:faults("/main"))
  end)

  it("delivers nothing once it is cleared, and leaves the others", function()
    local node, fired = clock(deploy)
    local once, repeating = node:call("/main", "after", { 15, "once" }), node:call("/main", "every", 10)
    node:call("/main", "after", { 25, "other" })
    node:advance(12)
    node:call("/main", "clear", once)
    node:call("/main", "clear", repeating)
    node:call("/main", "clear", repeating)
    node:advance(60)
    assert.are.same({ 10, "other" }, fired())
  end)

  it("delivers nothing once it is cleared, although it was already due", function()
    local node, fired = clock(deploy)
    node:call("/main", "clear_later", { id = node:call("/main", "after", { 1, "once" }), after = 5 })
    node:call("/main", "clear_later", { id = node:call("/main", "every", 1), after = 5 })
    node:advance(60)
    assert.are.same({}, fired())
  end)

  it("is not cleared by the id of one that has fired", function()
    local node, fired = clock(deploy)
    local old = node:call("/main", "after", { 1, "old" })
    node:advance(1)
    node:call("/main", "after", { 1, "new" })
    node:call("/main", "clear", old)
    node:advance(1)
    assert.are.same({ "old", "new" }, fired())
  end)

  it("may go to a handler whose name begins with _", function()
    local node = deploy [[
      function main:init() self:after(1, "_expire") end
      function main.on:_expire() self:finish("expired") end
    ]]
    assert.are.equal("expired", node:main())
  end)

  it("ends with its instance, and never reaches a later one at that path", function()
    local node = deploy [[
      local child = stemma.process("child")
      function child:run(sets)
        if sets then return self:every(2, "tick") end
        self:sleep(10)
        return self.state
      end
      function child.on:tick() self.state.ticked = true end
      function main:run()
        self:await(self:spawn("child:c", true))
        return self:await(self:spawn("child:c", false))
      end
    ]]
    assert.are.same({}, node:main())
  end)

  local function cron(period, days)
    local node, fired = clock(deploy)
    node:call("/main", "every", period)
    node:advance(days .. "d")
    local times = {}
    for i, seconds in ipairs(fired()) do times[i] = os.date("!%a %H:%M", modes.EPOCH + seconds // 1) end
    return times
  end

  it("follows a cron line, in UTC", function()
    assert.are.same(
      { "Mon 09:00", "Tue 09:00", "Wed 09:00", "Thu 09:00", "Fri 09:00", "Mon 09:00" },
      cron({ cron = "0 9 * * 1-5" }, 8)
    )
  end)

  it("follows a cron line in a zone", function()
    assert.are.same({ "Mon 14:30", "Tue 14:30" }, cron({ cron = "30 9 * * *", zone = "America/New_York" }, 2))
  end)

  it("merges the cron times that an outage missed", function()
    local node, fired = clock(deploy)
    node:call("/main", "every", { cron = "0 * * * *" })
    node:restart { downtime = "5h30m" }
    node:advance("1h")
    assert.are.same({ 5.5 * 3600, 6 * 3600 }, fired())
  end)
end)

modes.describe("self:now", function(deploy)
  it("does not go back with the wall clock", function()
    local node = clock(deploy)
    node:advance("2h")
    local before = node:call("/main", "now")
    node:set_time(modes.EPOCH)
    assert.is_true(node:call("/main", "now") >= before)
  end)

  it("works with stemma.time", function()
    local node = deploy [[
      function main:run()
        self:sleep { at = stemma.time.add(self:now(), { days = 24 }) }
        self:sleep { at = stemma.time.add(self:now(), { months = 1 }) }
        return stemma.time.format(self:now())
      end
    ]]
    assert.are.equal("2030-02-28T00:00:00Z", node:main())
    assert.are.equal(stemma.time.parse("2030-02-28T00:00:00Z"), node:now())
  end)
end)
