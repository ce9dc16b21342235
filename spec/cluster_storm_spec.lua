local shell = require "spec.support.shell"

describe("three nodes in network namespaces, under load #slow #cluster", function()
  it("lose, double and reorder nothing through kills, freezes, partitions and restarts", function()
    local storm <close> = shell.start { "timeout", 300, "spec/support/storm" }
    local status, output = storm:wait()
    assert.are.equal(0, status, output)
    assert.matches("%d%d%d deposits checked", output)
  end)
end)
