-- A quick set of seeds. scripts/simulate looks further.
local shell = require "spec.support.shell"

local SIMULATE = shell.STEMMA:gsub("[^/]*$", "spec/simulation/simulate", 1)
local SANITIZER = os.getenv("STEMMA_SANITIZE") or ""
local SEEDS = SANITIZER == "" and 250 or 30

if SANITIZER == "thread" then return end

describe("the simulator", function()
  it("finds that all holds through crashes, failed writes, clock jumps and changes of lease", function()
    local run = shell.run { SIMULATE, 1, SEEDS }
    assert.are.equal(("%d seeds from 1: %d passed, 0 failed\n"):format(SEEDS, SEEDS), run.out .. run.err)
    assert.are.equal(0, run.status)
  end)

  it("gives the same trace for a seed, alone or among others, and another for the next", function()
    local traces = {}
    for trace in shell.run { SIMULATE, 1, 8, "--trace" }.out:gmatch(".-the digest of the run is %x+\n") do
      table.insert(traces, trace)
    end
    assert.are.equal(8, #traces)
    for seed, trace in ipairs(traces) do
      assert.are.equal(trace, shell.run { SIMULATE, seed, 1, "--trace" }.out:sub(1, #trace))
      assert.are_not.equal(trace, traces[seed - 1])
    end
  end)

  for _, plant in ipairs { "early-answer", "open-cut", "no-fence" } do
    it("catches the planted bug " .. plant .. ", with a seed that passes without it #slow", function()
      local run = shell.run { SIMULATE, 1, 1000, "--plant=" .. plant }
      local seed = assert(run.out:match("seed (%d+) has failed"), run.out)
      assert.are.equal(1, run.status)
      assert.are.equal(0, shell.run { SIMULATE, seed, 1 }.status)
    end)
  end
end)
