local files = require "spec.support.files"
local shell = require "spec.support.shell"
local testing = require "stemma.testing"

local function by_drone() return files.edit(files.read("examples/orders/ship.lua"), '"van"', '"drone"') end

describe("the orders example", function()
  local node
  before_each(function()
    node = testing.new()
    node:deploy("examples/orders")
  end)
  after_each(function() node:close() end)

  it("ships an order once it is paid", function()
    local order = node:start("/order:42", { items = { "tea", "jam" } })
    node:advance("2d")
    assert.are.equal("unpaid", node:query(order, "status"))
    node:send(order, "pay", { id = "r1" })
    assert.are.same({ carrier = "van" }, node:result(order))
    assert.are.same({ tea = 49, jam = 49, rye = 50 }, node:query("/stock", "left"))
  end)

  for code, case in pairs {
    unpaid = { items = { "tea" } },
    sold_out = { items = { "tea", "caviar" } },
    cancelled = { items = { "tea" }, cancel = true },
  } do
    it("leaves the stock whole if an order ends as " .. code, function()
      local order = node:start("/order:42", { items = case.items })
      if case.cancel then node:cancel(order) end
      assert.are.equal(code, select(2, pcall(node.result, node, order)).code)
      assert.are.same({ tea = 50, jam = 50, rye = 50 }, node:query("/stock", "left"))
    end)
  end

  it("delivers the parcels under way as before, and later ones by the new version", function()
    node:start("/main")
    node:advance("6s")
    node:deploy { ["ship.lua"] = by_drone() }
    node:restart { downtime = "1m" }
    assert.are.same({ delivered = { van = 3, drone = 7 }, failed = { unpaid = 2 } }, node:result("/main"))
  end)

  it("goes on after a kill and an edit, with both versions in its log #slow", function()
    local copy <close> = files.scratch()
    shell.run { "cp", "-r", "examples/orders", copy.path }
    local command = { shell.STEMMA, "run", copy.path .. "/orders", "--data", copy.path .. "/data" }
    local job <close> = shell.start(command)
    repeat until assert(job:line()):find("/order:1/ship:1 v1 by van, at the depot", 1, true)
    assert.are.equal(137, job:kill())

    copy:write("orders/ship.lua", by_drone())
    table.insert(command, "--virtual-time")
    local done = shell.run(command)
    assert.matches("/order:1/ship:1 v1 by van, at the door", done.err, 1, true)
    assert.matches("/order:12/ship:1 v2 by drone, at the door", done.err, 1, true)
    assert.not_matches("/order:1/pick:1", done.err, 1, true)
    assert.are.equal(0, done.status)
  end)
end)
