-- The test kit, and what its operations take and give.
local files = require "spec.support.files"
local program = require "spec.support.program"
local raised = require "spec.support.raised"
local stemma = require "stemma"
local testing = require "stemma.testing"

local node

local function column(rows, field)
  local values = {}
  for i, row in ipairs(rows) do values[i] = row[field] end
  return values
end

local function open()
  node = testing.new { now = "2030-01-07T00:00:00Z" }
  node:deploy(program.SHOP)
end

local function close() node:close() end

describe("the test kit", function()
  before_each(open)
  after_each(close)

  it("moves its clock only when told to, or to answer a wait", function()
    local began = stemma.time.parse("2030-01-07T00:00:00Z")
    node:send("/account:a", "nap", "1h")
    assert.are.equal(began, node:now())
    node:advance("10m")
    assert.are.equal(began + 600, node:now())
    node:call("/account:a", "echo")
    assert.are.equal(began + 3600, node:now())
    node:restart { downtime = "1d", workers = 2 }
    assert.are.equal(began + 3600 + 86400, node:now())
  end)

  it("raises stuck for a wait that nothing can end, and goes on", function()
    assert.are.equal("stuck", raised(node.result, node, node:start("/order:1", 7)).code)
    node:send("/order:1", "pay")
    assert.are.equal(7, node:result("/order:1"))
  end)

  it("raises errors that are whole, and that tostring reads", function()
    local err = raised(node.call, node, "/account:a", "deposit", { amount = -1 })
    assert.are.same({ code = "negative", message = "not below zero", amount = -1, source = "/account:a" }, err)
    assert.are.equal("negative: not below zero (from /account:a)", tostring(err))
  end)

  it("is unavailable between a crash and a restart, and once it is closed", function()
    node:call("/account:a", "deposit", { amount = 5 })
    node:crash()
    assert.are.equal("unavailable", raised(node.list, node).code)
    node:restart()
    assert.are.equal(5, node:query("/account:a", "balance"))
    node:close()
    assert.are.equal("unavailable", raised(node.list, node).code)
  end)

  it("does a thing once under an idempotency key, also across a crash", function()
    for _ = 1, 2 do
      assert.are.equal(5, node:call("/account:a", "deposit", { amount = 5 }, { idempotency_key = "k" }))
      node:restart()
    end
    assert.are.equal("refused", raised(node.call, node, "/account:a", "echo", 1, { idempotency_key = "k" }).code)
  end)

  for text, attempt in pairs {
    ["call: name is missing"] = function() node:call("/account:a") end,
    ['unknown option "timeuot"'] = function() node:call("/account:a", "echo", nil, { timeuot = 1 }) end,
    ["expected a table of options, got a string"] = function() node:result("/order:1", "5s") end,
    ["too many arguments"] = function() node:inspect("/order:1", {}, {}) end,
    ["path is given twice"] = function() node:list("/order:1", { path = "/order:2" }) end,
    ["inspect: path: expected text, got 5"] = function() node:inspect(5) end,
    ['unknown status "asleep"'] = function() node:list { status = "asleep" } end,
    ["payload.f"] = function() node:send("/account:a", "echo", { f = print }) end,
    ["is no root"] = function() node:start("/order:1/ship:1") end,
    ["with a colon"] = function() node.list() end,
    ["soon"] = function() node:advance("soon") end,
    ['restart: unknown option "down"'] = function() node:restart { down = 1 } end,
    ['unknown setting "worker"'] = function() testing.new { worker = 1 } end,
    ["limits: mailbox: expected a whole number"] = function() testing.new { limits = { mailbox = 0 } } end,
  } do
    it("refuses a wrong call: " .. text, function()
      local err = raised(attempt)
      assert.are.equal("bad_value", err.code)
      assert.matches(text, err.message, 1, true)
      assert.are.same({}, node:list())
    end)
  end
end)

describe("looking at instances:", function()
  before_each(function()
    open()
    for _, id in ipairs { 10, 9 } do node:start("/order:" .. id) end
    node:call("/account:a", "echo")
  end)
  after_each(close)

  it("list filters, and pages", function()
    local function paths(...) return column(node:list(...), "path") end
    node:terminate("/order:9")
    assert.are.same({ "/order:10", "/order:10/ship:1" }, paths("/order:10"))
    assert.are.same({ "/order:10/ship:1", "/order:9/ship:1" }, paths { process = "ship", version = 1 })
    assert.are.same({ "/order:9" }, paths { status = "ended", depth = 1 })
    assert.are.same({ "/account:a", "/order:10" }, paths { limit = 2 })
    assert.are.same({ "/order:10/ship:1", "/order:9" }, paths { limit = 2, after = "/order:10" })
  end)

  it("list finds those of one status, as it changes, in memory and on disk", function()
    local function paths(status, after) return column(node:list { status = status, after = after }, "path") end
    node:deploy { ["m.lua"] = 'require("stemma").process("m", { durable = false })' }
    node:suspend(node:start("/m"))
    node:suspend("/order:9")
    node:cancel("/order:10")
    assert.are.same({ "/m", "/order:9", "/order:9/ship:1" }, paths "suspended")
    assert.are.same({ "/order:10/ship:1" }, paths("cancelled", "/order:10"))
    node:terminate("/order:9")
    assert.are.same({ { "/m" }, { "/order:9", "/order:9/ship:1" } }, { paths "suspended", paths "terminated" })
    assert.are.same({}, paths "failed")
  end)

  it("tree nests them, with numbers in their order", function()
    local roots = node:tree().children
    assert.are.same({ "/account:a", "/order:9", "/order:10" }, column(roots, "path"))
    assert.are.same({ "/order:9/ship:1" }, column(roots[2].children, "path"))
    assert.is_true(node:tree({ limit = 1 }).more)
    assert.are.equal("not_found", raised(node.tree, node, "/order:1").code)
  end)

  it("why follows the waits to their cause", function()
    local why = node:why("/order:9")
    assert.are.same({ "shop.lua:28", "shop.lua:20" }, column(why.chain, "where"))
    assert.are.same({ "condition", "/order:9/ship:1" }, { why.cause.kind, why.cause.path })
    node:suspend("/order:9/ship:1")
    assert.are.equal("suspended", node:why("/order:9").cause.kind)
    node:deploy("examples/orders")
    node:start("/order:1", { items = {} })
    node:advance("1m")
    assert.are.equal("/order:1 waits for a condition, or its timeout", node:why("/order:1").cause.message)
    assert.are.equal("idle", node:why("/account:a").cause.kind)
  end)

  it("logs filters, and goes on after an entry", function()
    node:call("/account:a", "say", "one")
    node:start("/main")
    node:call("/account:b", "say", "two")
    assert.are.same({ "one", "two" }, column(node:logs { level = "warn" }, "text"))
    assert.are.same({ "began" }, column(node:logs("/main"), "text"))
    assert.are.same({ "two" }, column(node:logs { limit = 1 }, "text"))
    assert.are.same({ "began", "two" }, column(node:logs { after = node:logs()[1].sequence }, "text"))
  end)

  local function changes(path, act)
    local after = node:watch(path)[1].sequence
    act()
    local lines, entries = {}, node:watch(path, { after = after })
    for i, entry in ipairs(entries) do
      lines[i] = entry.note or entry.path .. " " .. (entry.status or entry.step.name or entry.step.kind)
    end
    return lines, entries[#entries]
  end

  it("watch gives the statuses of a subtree, and the steps of its top", function()
    assert.are.equal("running", node:watch("/order:9")[1].status)
    node:watch("/order:9/ship:1")
    local lines, last = changes("/order:9", function()
      node:suspend("/order:9")
      node:resume("/order:9")
      node:call("/order:10", "pay")
      node:call("/order:9", "pay")
    end)
    assert.are.same({
      "/order:9 suspended", "/order:9/ship:1 suspended", "/order:9 running", "/order:9/ship:1 running",
      "/order:9 pay", "/order:9/ship:1 completed", "/order:9 reply", "/order:9 completed",
    }, lines)
    assert.is_true(last.last)
    assert.is_true(node:watch("/order:9")[1].last)
  end)

  it("watch sees instances begin, also across a restart", function()
    assert.are.same({ "/order:1 running", "/order:1/ship:1 running" }, (changes("/", function()
      node:restart { downtime = "1d" }
      node:start("/order:1")
    end)))
  end)

  it("watch tells of a stall, and of an ending that takes time", function()
    node:deploy { ["bug.lua"] = 'require("stemma").process("bug").run = function() error("oops") end' }
    assert.are.same({ "/bug running", "/bug stalled", "/bug ending", "/bug cancelled" }, (changes("/bug", function()
      node:cancel(node:start("/bug"))
    end)))
    assert.are.equal("/order:9 ending", changes("/order:9", function() node:cancel("/order:9") end)[1])
  end)

  it("watch shows the steps of a memory-only instance, with large values abridged", function()
    node:deploy { ["m.lua"] = 'require("stemma").process("m", { durable = false }).on.put = function() end' }
    local _, last = changes(node:start("/m"), function() node:send("/m", "put", ("x"):rep(5000)) end)
    assert.are.same({ "returned", "(a value of 5003 bytes)" }, { last.step.outcome, last.step.payload })
  end)

  it("watch says so if its reader has fallen behind", function()
    node:deploy { ["busy.lua"] = [[local busy = require("stemma").process("busy")
      function busy:run() for _ = 1, 11000 do self:sleep(0) end end]] }
    assert.matches("missed", changes("/busy", function() node:start("/busy") end)[1])
  end)
end)

describe("the type definitions", function()
  local function declares(file, method)
    return files.read("bindings/host/types/" .. file):find(method .. "(", 1, true)
  end

  it("have every method of the kit", function()
    local kit <close> = testing.new()
    for name in pairs(getmetatable(kit).__index) do
      assert(declares("operations.lua", "Client:" .. name) or declares("node.lua", "Node:" .. name), name)
    end
  end)

  it("have every method of `self` in the reference", function()
    for name in files.read("docs/lua.md"):gmatch("\n| `self:(%l+)%(") do
      assert(declares("self.lua", "Self:" .. name), name)
    end
  end)
end)
