-- STEMMA_SEEDS=1000 scripts/test spec/property_spec.lua looks further.
local modes = require "spec.support.modes"
local random_program = require "spec.support.random_program"
local testing = require "stemma.testing"

local SEEDS, OPERATIONS = tonumber(os.getenv("STEMMA_SEEDS")) or 12, 30

local SETUPS = {
  { name = "crashes", crashes = true },
  { name = "eviction", resident = 0 },
  { name = "verified replay", verify_replay = true },
  { name = "all three, on four workers", crashes = true, resident = 0, verify_replay = true, workers = 4 },
}

local function draw_operations()
  local operations = {}
  for i = 1, OPERATIONS do
    local root, number = "/work1:" .. math.random(3), math.random(1e6)
    local choices = {
      { "start", root, number / 1000 }, { "start", root, number / 1000 }, { "send", root, "poke", number },
      { "call", root, "poke", number }, { "send", root, "hold", number }, { "redeliver", root },
      i > OPERATIONS * 0.7 and { "cancel", root } or nil,
    }
    operations[i] = { ask = choices[math.random(#choices)], pause = math.random(1, 4e5) / 1000 }
    operations[i].crash = math.random(3)
  end
  return operations
end

-- All that a client was answered, and what every instance but the cells has come to.
local function observe(source, operations, setup)
  local node <close> = testing.new {
    workers = setup.workers or 1, verify_replay = setup.verify_replay, now = modes.EPOCH, seed = 1,
    limits = { resident = setup.resident },
  }
  local seen = { answers = {}, instances = {} }
  node:deploy { ["random.lua"] = source }
  for i, operation in ipairs(operations) do
    local ok, answer = pcall(node[operation.ask[1]], node, table.unpack(operation.ask, 2))
    seen.answers[i] = ok and { answer } or answer.code
    if setup.crashes and operation.crash == 1 then node:restart() end
    node:advance(operation.pause)
    if setup.crashes and operation.crash == 2 then node:restart() end
  end
  node:advance("3h")
  for _, row in ipairs(node:list()) do
    local it = node:inspect(row.path)
    seen.instances[row.path] = row.process ~= "cell" and {
      status = it.status, state = it.state, result = it.result, code = it.error and it.error.code,
    } or nil
  end
  return seen
end

describe("random programs under random operations #threads", function()
  it("do the same whether or not there are crashes, eviction, verified replay or more workers", function()
    local statuses = {}
    for seed = 1, SEEDS do
      math.randomseed(seed)
      local source, operations = random_program(), draw_operations()
      local expected = observe(source, operations, {})
      for _, instance in pairs(expected.instances) do statuses[instance.status] = true end
      for _, setup in ipairs(SETUPS) do
        local seen, case = observe(source, operations, setup), ("seed %d with %s"):format(seed, setup.name)
        assert.are.same(expected.answers, seen.answers, case)
        for path, instance in pairs(expected.instances) do
          assert.are.same(instance, seen.instances[path], case .. ": " .. path)
          seen.instances[path] = nil
        end
        assert.are.same({}, seen.instances, case)
      end
    end
    for _, status in ipairs { "completed", "failed", "cancelled", "terminated" } do
      assert.is_true(statuses[status], "no program had an instance that was " .. status)
    end
  end)
end)
