local testing = require "stemma.testing"

describe("the prices example", function()
  it("gives a desk what it asks for while it is open, and the audit also what came before", function()
    local node <close> = testing.new()
    node:deploy("examples/prices")
    assert.are.same({ europe = { "tea" }, audit = { "saffron", "coffee" } }, node:start("/main", nil, { wait = true }))
  end)
end)
