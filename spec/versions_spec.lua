local modes = require "spec.support.modes"

local function worker(label, options)
  return ([[
    local stemma = require "stemma"
    local worker = stemma.process("worker", %s)
    function worker:run(nap)
      self:sleep(nap or "100d")
      return { %q, self.version }
    end
    function worker.on:label() return { %q, self.version } end
    function worker.query:label() return { %q, self.version } end
  ]]):format(options or "{}", label, label, label)
end

local BOSS = [[
  local stemma = require "stemma"
  local boss = stemma.process("boss")
  function boss:run()
    local early = self:spawn("worker", 20)
    self:sleep(10)
    return self:all { early, self:spawn("worker", 1), self:spawn("worker", 1, { version = 1 }) }
  end
]]

local function current(node, process)
  for _, row in ipairs(node:versions(process)) do
    if row.current then return row.version end
  end
end

modes.describe("a deploy", function(deploy)
  it("numbers a process anew only when its file has changed", function()
    local node = deploy()
    for _, case in ipairs { { "a", 1 }, { "a", 1 }, { "b", 2 }, { "b", 2 }, { "c", 3 } } do
      node:deploy { ["worker.lua"] = worker(case[1]), ["boss.lua"] = BOSS }
      assert.are.same({ case[2], 1 }, { current(node, "worker"), current(node, "boss") })
    end
  end)

  it("numbers a process anew when anything that it requires has changed", function()
    local node = deploy()
    for rate = 1, 2 do
      node:deploy {
        ["price.lua"] = [[
          local tax = require "lib.tax"
          local price = require("stemma").process("price")
          function price.on:rate() return tax.rate end
        ]],
        ["lib/tax.lua"] = 'return { rate = require "lib.rate" }',
        ["lib/rate.lua"] = "return " .. rate,
        ["boss.lua"] = BOSS,
      }
      node:start("/price:" .. rate)
    end
    assert.are.same({ 2, 1 }, { current(node, "price"), current(node, "boss") })
    assert.are.same({ 1, 2 }, { node:call("/price:1", "rate"), node:call("/price:2", "rate") })
  end)

  it("is all or nothing", function()
    local node = deploy()
    node:deploy { ["worker.lua"] = worker("a") }
    node:error_of("deploy", { ["boss.lua"] = BOSS, ["worker.lua"] = worker("b"), ["zebra.lua"] = "if" })
    assert.are.equal(1, #node:versions("worker"))
    assert.are.equal("not_found", node:error_of("start", "boss").code)
  end)

  it("leaves the processes that it does not name", function()
    local node = deploy()
    node:deploy { ["worker.lua"] = worker("a") }
    node:deploy { ["boss.lua"] = BOSS }
    assert.are.same({ "a", 1 }, node:call(node:start("worker"), "label"))
  end)
end)

modes.describe("an instance's version", function(deploy)
  local function two_versions()
    local node = deploy()
    node:deploy { ["worker.lua"] = worker("old") }
    node:start("/worker:old", 60)
    node:deploy { ["worker.lua"] = worker("new") }
    return node
  end

  it("is kept for life, across restarts, beside the new one", function()
    local node = two_versions()
    node:start("/worker:new", 60)
    node:restart()
    for id, version in pairs { old = 1, new = 2 } do
      assert.are.same({ id, version }, node:call("/worker:" .. id, "label"))
      assert.are.equal(version, node:inspect("/worker:" .. id).version)
    end
    assert.are.same({ "old", 1 }, node:result("/worker:old"))
  end)

  it("still answers the queries of its record", function()
    local node = two_versions()
    node:result("/worker:old")
    assert.are.same({ "old", 1 }, node:query("/worker:old", "label"))
  end)

  it("is the current one for a new child of an old parent, unless the spawn names one", function()
    local node = deploy()
    node:deploy { ["worker.lua"] = worker("old"), ["boss.lua"] = BOSS }
    node:start("/boss")
    node:deploy { ["worker.lua"] = worker("new"), ["boss.lua"] = BOSS .. "-- changed" }
    node:advance(10)
    node:restart()
    assert.are.same({ { "old", 1 }, { "new", 2 }, { "old", 1 } }, node:result("/boss"))
  end)

  it("can be named by start", function()
    local node = two_versions()
    assert.are.same({ "old", 1 }, node:call(node:start("worker", nil, { version = 1 }), "label"))
    assert.are.equal("not_found", node:error_of("start", "worker", nil, { version = 3 }).code)
  end)

  it("is the one rolled back to for new instances only", function()
    local node = two_versions()
    node:start("/worker:new")
    node:rollback("worker", 1)
    assert.are.equal(1, current(node, "worker"))
    assert.are.same({ "old", 1 }, node:call(node:start("worker"), "label"))
    assert.are.same({ "new", 2 }, node:call("/worker:new", "label"))
    assert.are.equal("not_found", node:error_of("rollback", "worker", 3).code)
    node:deploy { ["worker.lua"] = worker("newer") }
    assert.are.equal(3, current(node, "worker"))
  end)

  it("decides its options", function()
    local node = deploy()
    node:deploy { ["worker.lua"] = worker("old", '{ keep = "1h" }') }
    node:start("/worker:old", 1)
    node:deploy { ["worker.lua"] = worker("new", "{ on_demand = true }") }
    assert.are.same({ "new", 2 }, node:call("/worker:asked", "label"))
    node:advance("2h")
    assert.are.equal("not_found", node:error_of("inspect", "/worker:old").code)
  end)

  it("is kept across renew", function()
    local node = deploy [[
      function main:run(again)
        self:sleep(5)
        if again then return self.version end
        return self:renew(true)
      end
    ]]
    node:start("/main")
    node:script [[ function main:run() return "new" end ]]
    assert.are.equal(1, node:result("/main"))
  end)

  it("replays a spawn that failed before its process was deployed", function()
    local node = deploy [[
      function main:run()
        local code = raised(self.spawn, self, "worker").code
        self:sleep(5)
        return { code, self:await(self:spawn("worker", 1)) }
      end
    ]]
    node:start("/main")
    node:deploy { ["worker.lua"] = worker("late") }
    node:restart()
    assert.are.same({ "not_found", { "late", 1 } }, node:result("/main"))
  end)
end)
