local testing = require "stemma.testing"

local ORDER = { pay = "https://pay.example", ship = "https://ship.example", amount = 500, address = "1 Main Street" }

local function check_out(shipping_status)
  local node <close> = testing.new { secrets = { PAY_KEY = "test-key" } }
  local payments = {}
  node:answer_http(function(request)
    if request.url:find("ship") then return { status = shipping_status, json = { id = "parcel_1" } } end
    table.insert(payments, request.method .. " " .. request.url)
    return { status = request.headers.authorization == "Bearer test-key" and 200 or 401, json = { id = "ch_1" } }
  end)
  node:deploy("examples/checkout")
  return payments, select(2, pcall(node.start, node, "checkout", ORDER, { wait = true }))
end

describe("the checkout", function()
  it("charges once and ships", function()
    local payments, result = check_out(201)
    assert.are.same({ charge = "ch_1", parcel = "parcel_1" }, result)
    assert.are.same({ "POST https://pay.example/charges" }, payments)
  end)

  it("refunds the charge when shipping fails", function()
    local payments, err = check_out(503)
    assert.are.equal(503, err.response.status)
    assert.are.same({ "POST https://pay.example/charges", "DELETE https://pay.example/charges/ch_1" }, payments)
  end)
end)
