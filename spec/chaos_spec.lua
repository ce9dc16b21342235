-- STEMMA_SEEDS=1000 scripts/test spec/chaos_spec.lua looks further.
local files = require "spec.support.files"
local modes = require "spec.support.modes"
local testing = require "stemma.testing"

local SEEDS, SECONDS = tonumber(os.getenv("STEMMA_SEEDS")) or 10, 40
local SOURCE = files.read("spec/fixtures/chaos.lua")
local ROOTS = { "/plain:1", "/plain:2", "/hooked:1", "/lazy:1" }
local SETUPS = {
  { workers = 1, limits = {} }, { workers = 1, limits = { mailbox = 4 } }, { workers = 4, limits = { mailbox = 8 } },
  { workers = 1, verify_replay = true, limits = { mailbox = 8 } }, { workers = 2, limits = { resident = 0 } },
}

local function check_tree(node)
  local live, rows = {}, node:list { status = "live" }
  for _, row in ipairs(rows) do
    local parent = row.path:match("^(.+)/")
    assert(not live[row.path], row.path .. " lives twice")
    assert(not parent or live[parent], row.path .. " has outlived its parent")
    assert(row.status ~= "stalled", row.status == "stalled" and node:inspect(row.path).error.message)
    live[row.path] = true
  end
  assert.are.equal(#rows, node:summary("/").instances.total)
  for _, line in ipairs(node:logs { level = "error" }) do error(line.path .. ": " .. line.text) end
  return rows
end

local function play(seed)
  math.randomseed(seed)
  local setup = SETUPS[seed % #SETUPS + 1]
  setup.seed, setup.now = seed, modes.EPOCH
  local node <close> = testing.new(setup)
  node:deploy { ["chaos.lua"] = SOURCE }
  for second = 1, SECONDS do
    for _, root in ipairs(ROOTS) do pcall(node.start, node, root) end
    node:advance(1)
    check_tree(node)
    if math.random(10) == 1 then node:restart() end
    if math.random(10) == 1 then
      node:deploy { ["chaos.lua"] = SOURCE .. "-- " .. second }
      for _, stayed in ipairs(node:upgrade(({ "plain", "hooked", "lazy" })[math.random(3)]).stayed) do
        assert(stayed.reason:find("memory only") or stayed.reason:find("terminated"), stayed.reason)
      end
    end
  end
  for _, root in ipairs(ROOTS) do pcall(node.resume, node, root) end
  node:advance("1h")
  for _, row in ipairs(check_tree(node)) do
    error(require("stemma").json.encode(node:why(row.path)))
  end
  assert.are.same({}, node:summary("/").values)
end

describe("instances that do anything at all to each other #threads", function()
  for seed = 1, SEEDS do
    it("keep the rules, and all come to an end, with seed " .. seed, function() play(seed) end)
  end
end)
