local testing = require "stemma.testing"

describe("the monitoring example", function()
  local node
  before_each(function()
    node = testing.new()
    node:deploy("examples/monitoring")
  end)
  after_each(function() node:close() end)

  local function place(region, id)
    return node:call(region, "place", { id = id, price = id, items = { { name = "rye", kg = 3 } } })
  end

  it("totals every order, and hears of the late ones, also across a restart", function()
    node:start("/main", { orders = 300 })
    node:advance("15s")
    node:restart()
    assert.are.same({
      counts = { delivered = 300, parcels = 600, revenue = 3600 },
      late = { ["/region:north"] = 14, ["/region:south"] = 14, ["/region:west"] = 14 },
    }, node:result("/main"))
  end)

  it("rolls each region up by itself", function()
    node:send(place("/region:north", 10), "pay", { id = "r1" })
    place("/region:north", 30)
    place("/region:south", 500)
    node:advance("1s")
    local north = node:summary("/region:north")
    assert.are.same({ unpaid = 1, shipping = 1 }, north.values.stage)
    assert.are.same({ sum = 40, min = 10, max = 30, count = 2 }, north.values.price)
    assert.are.same({ region = 1, order = 2, parcel = 1 }, north.instances.by_process)
    assert.are.equal(540, node:summary("/").values.price.sum)
  end)

  it("warns once as unpaid orders pile up", function()
    node:start("/region:north")
    node:call("/monitor", "watch", "/region:north")
    for id = 1, 9 do
      place("/region:north", id)
      node:advance("3s")
    end
    local warnings = node:logs("/monitor")
    assert.are.equal(1, #warnings)
    assert.are.same({ region = "/region:north", unpaid = 6 }, warnings[1].fields)
  end)
end)
