local server = require "spec.support.server"
local shell = require "spec.support.shell"
local stomp = require "spec.support.stomp"

describe("the worker in Python", function()
  it("serves a process's calls, also those made before a crash, with a token for its queue alone", function()
    local office <close> = stomp.serve { path = "examples/worker" }
    local token = office:client():token({ role = "message", path = "/queue:words" }).token
    office:client():start("/report:1", { "one two three", "déjà vu" })
    server.eventually(function() return stomp.state(office, "/queue:words").depth == 2 end)
    office:restart()
    local _ <close> = shell.start {
      "env", "STEMMA_TOKEN=" .. token, stomp.PYTHON, "examples/worker/worker.py", stomp.address(office),
    }
    assert.are.same({ words = 5 }, office:client():result("/report:1", { timeout = "30s" }))
  end)
end)
