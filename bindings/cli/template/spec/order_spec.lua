local testing = require "stemma.testing"

describe("an order", function()
  local node

  before_each(function()
    node = testing.new()
    node:deploy(".")
    node:start("/order:1", { item = "tea" })
  end)

  after_each(function() node:close() end)

  it("ends once it is paid, also after a crash", function()
    node:restart { downtime = "1d" }
    assert.is_false(node:query("/order:1", "paid"))
    node:send("/order:1", "pay", "r1")
    assert.are.same({ item = "tea", receipt = "r1" }, node:result("/order:1"))
  end)

  it("fails after three days without payment", function()
    node:advance("3d")
    assert.are.equal("unpaid", node:inspect("/order:1").error.code)
  end)
end)
