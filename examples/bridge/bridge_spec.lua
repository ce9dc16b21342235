local program = require "spec.support.program"
local server = require "spec.support.server"

describe("the shop with a bridge", function()
  it("reserves stock in the warehouse, and hears its refusal", function()
    local warehouse <close> = server.start { path = "examples/bridge/warehouse.lua" }
    local shop = program.run { "run", "examples/bridge/shop.lua", "--config", "examples/bridge/config.lua",
      env = { "WAREHOUSE_URL=" .. warehouse.url, "STEMMA_SECRET_WAREHOUSE=" .. warehouse.token } }
    assert.are.equal('{"left":2,"refused_by":"/bridge:warehouse/stock:teapot","second_order":"sold_out"}\n', shop.out,
      shop.err)
  end)
end)
