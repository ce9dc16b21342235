local testing = require "stemma.testing"

describe("the bank example", function()
  local node
  before_each(function()
    node = testing.new()
    node:deploy("examples/bank")
  end)
  after_each(function() node:close() end)

  local function begin_transfer()
    node:call("/account:ada", "deposit", { amount = 10 })
    local transfer = node:start("transfer", { from = "ada", to = "bob", amount = 4 })
    assert.are.equal(6, node:query("/account:ada", "balance"))
    return transfer
  end

  it("moves, refuses and refunds", function()
    assert.are.same(
      { transfers = { "moved", "overdrawn", "closed" }, balances = { ada = 700, bob = 300, cy = 0 } },
      node:start("/main", nil, { wait = true })
    )
  end)

  it("finishes a transfer that a crash interrupts", function()
    local transfer = begin_transfer()
    node:restart { downtime = "2h" }
    assert.are.equal("moved", node:result(transfer))
    assert.are.same({ 6, 4 }, { node:query("/account:ada", "balance"), node:query("/account:bob", "balance") })
  end)

  it("refunds a cancelled transfer, also to an account that has closed meanwhile", function()
    local transfer = begin_transfer()
    node:call("/account:ada", "close")
    node:cancel(transfer)
    assert.are.equal(10, node:query("/account:ada", "balance"))
  end)

  it("takes back a deposit that goes through after the cancel", function()
    local transfer = begin_transfer()
    node:suspend(node:start("/account:bob"))
    node:advance("2h")
    node:cancel(transfer)
    node:resume("/account:bob")
    assert.are.equal("cancelled", node:inspect(transfer).status)
    assert.are.same({ 10, 0 }, { node:query("/account:ada", "balance"), node:query("/account:bob", "balance") })
  end)

  it("refuses an amount that is not whole and positive, and a correction from outside", function()
    local function code(...) return select(2, pcall(node.call, node, "/account:ada", ...)).code end
    for _, entry in ipairs { { amount = -5 }, { amount = 0.5 }, { amount = "5" }, {}, 5 } do
      assert.are.equal("bad_amount", code("deposit", entry))
    end
    assert.are.equal("refused", code("_correct", 5))
  end)
end)
