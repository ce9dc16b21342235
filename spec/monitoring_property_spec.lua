-- STEMMA_SEEDS=1000 scripts/test spec/monitoring_property_spec.lua looks further.
local modes = require "spec.support.modes"
local testing = require "stemma.testing"

local SEEDS, OPERATIONS = tonumber(os.getenv("STEMMA_SEEDS")) or 4, 120

-- Each instance keeps its report in its state, which is what the recount reads.
local SOURCE = [[
  local stemma = require "stemma"
  for _, name in ipairs { "red", "blue" } do
    local process = stemma.process(name)
    function process:run()
      self:undo(function() self:sleep(3) end)
      self:wait(function() return self.state.fate end)
      if self.state.fate == "bug" then error("a bug") end
      if self.state.fate == "failure" then error { code = "down" } end
    end
    function process.on:spawn(plan) self:spawn(plan.name, nil, plan.options) end
    function process.on:doom(fate) self.state.fate = fate end
    function process.on:count(n) self:count("parcels", n) end
    function process.on:report(values)
      self.state.values = values
      self:report(values)
    end
  end
]]

local SETUPS = {
  { workers = 1 }, { workers = 4 }, { workers = 1, verify_replay = true }, { workers = 3, limits = { resident = 0 } },
}
local OPTIONS = {
  {}, {}, { place = "anywhere" }, { durable = false }, { durable = false, place = "anywhere" }, { escalate = true },
  { restart = { attempts = 2, backoff = 0 } },
}

local function pick(list) return list[math.random(#list)] end
local function add(map, key, amount) map[key] = (map[key] or 0) + amount end
local function is_within(path, top) return top == "/" or (path .. "/"):sub(1, #top + 1) == top .. "/" end

local function live_instances(node)
  local live = {}
  for i, row in ipairs(node:list { status = "live" }) do live[i] = node:inspect(row.path) end
  return live
end

local function add_value(values, name, value)
  local seen = values[name] or {}
  values[name] = seen
  if type(value) == "string" then return add(seen, value, 1) end
  add(seen, "sum", value)
  add(seen, "count", 1)
  seen.min, seen.max = math.min(seen.min or value, value), math.max(seen.max or value, value)
end

local function recount(live, top)
  local values, instances = {}, { total = 0, by_status = {}, by_process = {}, by_version = {} }
  for _, it in ipairs(live) do
    if is_within(it.path, top) then
      add(instances, "total", 1)
      add(instances.by_status, it.status, 1)
      add(instances.by_process, it.process, 1)
      add(instances.by_version, it.process .. "@" .. it.version, 1)
      for name, value in pairs(it.state.values or {}) do add_value(values, name, value) end
    end
  end
  return { values, instances }
end

-- Gives what it has added to the count.
local function disturb(node, live, serial)
  local name, it, draw = pick { "red:", "blue:" } .. serial, #live > 0 and pick(live), math.random(100)
  if not it or draw <= 5 then
    node:start("/" .. name)
  elseif draw <= 40 then
    pcall(node.send, node, it.path, "spawn", { name = (draw > 37 and "/" or "") .. name, options = pick(OPTIONS) })
  elseif draw <= 60 then
    local values = { [pick { "x", "y" }] = math.random(-99, 99) / pick { 1, 4 }, stage = pick { "a", "b", "c" } }
    pcall(node.send, node, it.path, "report", values)
  elseif draw <= 70 then
    return it.status == "running" and pcall(node.call, node, it.path, "count", serial) and serial or 0
  elseif draw <= 78 then
    pcall(node.send, node, it.path, "doom", pick { "bug", "failure", "return" })
  elseif draw <= 90 then
    node[pick { "suspend", "resume", "resume", "cancel", "terminate" }](node, it.path)
  elseif draw <= 93 then
    node:deploy { ["colours.lua"] = SOURCE .. "-- " .. serial }
    node:upgrade(it.process, { limit = 3 })
  elseif draw <= 97 then
    node:restart { workers = math.random(4) }
  else
    node:advance(4)
  end
  return 0
end

describe("roll-ups under random spawns, reports, ends, suspensions, upgrades and crashes #threads", function()
  it("equal a recount", function()
    local statuses = {}
    for seed = 1, SEEDS do
      math.randomseed(seed)
      local setup = SETUPS[seed % #SETUPS + 1]
      setup.seed, setup.now = seed, modes.EPOCH
      local node <close> = testing.new(setup)
      local live, counted = {}, 0
      node:deploy { ["colours.lua"] = SOURCE }
      for serial = 1, OPERATIONS do
        local case = ("seed %d, operation %d, "):format(seed, serial)
        counted = counted + disturb(node, live, serial)
        live = live_instances(node)
        for _, top in ipairs { "/", #live > 0 and pick(live).path or nil } do
          local summary = node:summary(top)
          assert.are.same(recount(live, top), { summary.values, summary.instances }, case .. top)
        end
        assert.are.equal(counted, node:summary("/").counts.parcels or 0, case .. "the count")
        for _, it in ipairs(live) do statuses[it.status] = true end
      end
    end
    assert.are.same({ running = true, suspended = true, stalled = true, ending = true }, statuses)
  end)
end)
