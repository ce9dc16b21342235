local stemma = require "stemma"
local testing = require "stemma.testing"

local ADA = "/subscription:ada"

describe("a subscription", function()
  local node, database, charges, letters, keys, is_down

  local function provider(request)
    if request.url:find("/letters") then
      table.insert(letters, request.json.subject)
      return {}
    end
    keys[request.headers["idempotency-key"]] = true
    if is_down then return nil end
    local time = stemma.time.format(node:now(), "Europe/Paris"):sub(6, 16)
    table.insert(charges, time .. " " .. request.json.cents)
    return { status = request.json.card == "good" and 201 or 402 }
  end

  local function subscribe(card) node:start(ADA, { plan = "basic", card = card, zone = "Europe/Paris" }) end

  local function ledger()
    local query = "select group_concat(kind || ' ' || cents, ', ') from entries"
    local sqlite <close> = assert(io.popen(('sqlite3 %s "%s"'):format(database, query)))
    return sqlite:read()
  end

  before_each(function()
    database, charges, letters, keys, is_down = os.tmpname(), {}, {}, {}, false
    node = testing.new {
      now = "2031-01-17T09:00:00+01:00", verify_replay = true,
      secrets = { PAY_KEY = "test-key" }, databases = { ledger = "sqlite:" .. database },
    }
    node:answer_http(provider)
    node:deploy("examples/billing")
    node:start("/mailer")
  end)

  after_each(function()
    node:close()
    for _, suffix in ipairs { "", "-wal", "-shm" } do os.remove(database .. suffix) end
  end)

  it("is charged after its trial, and then by the customer's calendar and clock, until they leave", function()
    subscribe("good")
    node:advance { at = "2031-04-01" }
    assert.are.same({ status = "active", renews = "2031-04-30T09:00:00+02:00" }, node:query(ADA, "status"))
    local summary = node:summary()
    assert.are.same({ 3000, 1000 }, { summary.counts.revenue, summary.values.monthly.sum })
    node:send(ADA, "leave")
    assert.are.equal("left", node:result(ADA))
    assert.are.same({ "01-31T09:00 1000", "02-28T09:00 1000", "03-31T09:00 1000" }, charges)
  end)

  it("pays for a change of plan by the part of the month that is left", function()
    subscribe("good")
    node:advance("28d")
    assert.are.equal("no_plan", select(2, pcall(node.call, node, ADA, "change", "gold")).code)
    assert.are.equal(1000, node:call(ADA, "change", "pro"))
    node:advance("14d")
    assert.are.equal("invoice 1000, payment -1000, proration 1000, invoice 3000, payment -4000", ledger())
  end)

  it("is tried over nine days, and then written off", function()
    subscribe("bad")
    assert.are.equal("unpaid", select(2, pcall(node.result, node, ADA)).code)
    assert.are.same({ "01-31T09:00 1000", "02-01T09:00 1000", "02-04T09:00 1000", "02-09T09:00 1000" }, charges)
    assert.are.same({ 5, "Your subscription has ended" }, { #letters, letters[5] })
    assert.are.equal("invoice 1000, write_off -1000", ledger())
  end)

  it("waits out an outage and a crash under one key", function()
    subscribe("good")
    is_down = true
    node:advance("14d3h")
    node:restart { downtime = "1h" }
    is_down = false
    node:advance("2h")
    assert.are.same({ 1, { "Your receipt" } }, { #charges, letters })
    assert.is_nil(next(keys, (next(keys))))
  end)

  it("tries a new card at once, and then moves to the code that was deployed meanwhile", function()
    subscribe("bad")
    node:advance("14d1h")
    local files = node:source("subscription").files
    files["subscription.lua"] = files["subscription.lua"]:gsub("was declined", "did not work")
    node:deploy(files)
    assert.matches("step %d+ differs", node:upgrade("subscription").stayed[1].reason)
    node:send(ADA, "card", "good")
    assert.are.same({ "Your card was declined", "Your receipt" }, letters)
    assert.are.equal(2, node:inspect(ADA).version)
  end)
end)
