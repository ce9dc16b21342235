local files = require "spec.support.files"
local server = require "spec.support.server"
local transcript = require "spec.support.transcript"

describe("the mend example", function()
  it("goes as its README says", function()
    local folder <close> = files.scratch()
    local shop <close> = server.start { path = folder:write("order.lua", files.read("examples/mend/order.lua")) }
    transcript(files.read("examples/mend/README.md"), shop, folder.path)
  end)
end)
