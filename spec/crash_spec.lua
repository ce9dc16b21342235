local files = require "spec.support.files"
local server = require "spec.support.server"
local shell = require "spec.support.shell"

-- Its step is far too long to be missed, and nothing else uses CPU time.
local SOURCE = [[
  local stemma = require "stemma"
  stemma.process("main").run = function(self) return self:call("/mill", "grind") end
  stemma.process("mill", { on_demand = true }).on.grind = function() while true do end end
]]

local function is_grinding(pid)
  local ticks = files.read("/proc/" .. pid .. "/stat"):match("%) " .. ("%S+ "):rep(11) .. "(%d+)")
  return tonumber(ticks) >= 20
end

describe("a step during which the process crashes #slow", function()
  it("stalls its instance after three fatal signals, of which SIGKILL is none", function()
    local folder <close> = files.scratch()
    local command = {
      "prlimit", "--core=0", shell.STEMMA, "run", folder:write("mill.lua", SOURCE), "--data", folder.path .. "/data",
    }
    for _, signal in ipairs { { "SEGV", 11 }, { "KILL", 9 }, { "ABRT", 6 }, { "KILL", 9 }, { "BUS", 7 } } do
      local job <close> = shell.start(command)
      server.eventually(function() return is_grinding(job.pid) end)
      os.execute(("kill -%s %s"):format(signal[1], job.pid))
      assert.are.equal(128 + signal[2], (job:wait()))
    end
    local done = shell.run(command)
    assert.are.equal(1, done.status)
    assert.matches("/mill.*crashed three times", done.err)
  end)
end)
