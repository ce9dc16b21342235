local server = require "spec.support.server"
local socket = require "socket"
local stemma = require "stemma"

local function key(text, token)
  return { ["Idempotency-Key"] = text, Authorization = token and "Bearer " .. token }
end

describe("an Idempotency-Key #threads", function()
  local bank
  lazy_setup(function() bank = server.start { path = "spec/fixtures/bank.lua" } end)
  lazy_teardown(function() local _ <close> = bank end)

  local function balance(id) return bank:ask("GET /v1/query/account:" .. id .. "/balance") end

  it("makes a call, a send and a start count once, with the first answer, also across a kill", function()
    local function answers()
      return {
        bank:ask("POST /v1/call/account:once/deposit", "5", key "call"),
        bank:request("POST /v1/send/account:once/deposit", "20", key "send").body,
        bank:ask("POST /v1/start/order", nil, key "fresh"),
        bank:ask("POST /v1/start/order:named", nil, key "named"),
      }
    end
    local first = answers()
    assert.are.same(first, answers())
    bank:restart()
    assert.are.same(first, answers())
    assert.are.equal(25, bank:ask("POST /v1/call/account:once/deposit", "0"))
    assert.are.equal(2, #bank:ask("GET /v1/list?process=order"))
  end)

  it("gives 20 concurrent starts one instance and one answer, and refuses another body", function()
    local before, connections = #bank:ask("GET /v1/list?process=order"), {}
    for i = 1, 20 do
      connections[i] = bank:connect()
      connections[i]:send("POST /v1/start/order?wait=30s", '{"sleep": "500ms"}', key "twenty")
    end
    local first
    for _, each in ipairs(connections) do
      local connection <close> = each
      local response = connection:read()
      first = first or response.body
      assert.are.same({ 200, first }, { response.status, response.body })
    end
    assert.are.equal(before + 1, #bank:ask("GET /v1/list?process=order"))
    assert.are.equal("refused", bank:request("POST /v1/start/order?wait=30s", '{"sleep": "1ms"}', key "twenty").code)
  end)

  it("refuses any other request, which then does nothing", function()
    bank:ask("POST /v1/call/account:other/deposit", "1", key "other")
    for _, request in ipairs {
      { "POST /v1/call/account:other/deposit", "2" },
      { "POST /v1/call/account:other/deposit", "1.0" },
      { "POST /v1/call/account:other/echo", "1" },
      { "POST /v1/send/account:other/deposit", "1" },
      { "POST /v1/call/account:another/deposit", "1" },
      { "POST /v1/rollback/order/1" },
      { "POST /v1/token?role=read" },
    } do
      local response = bank:request(request[1], request[2], key "other")
      assert.are.same({ 409, "refused" }, { response.status, response.code }, request[1])
    end
    assert.are.equal(1, balance "other")
    assert.are.equal(404, bank:request("GET /v1/inspect/account:another").status)
    assert.are.equal(400, bank:request("POST /v1/start/order", nil, key(("k"):rep(2000))).status)
  end)

  it("knows a repeat however it is spelled", function()
    local line = "POST /v1/call/account:spelled/deposit_later"
    assert.are.equal(3, bank:ask(line, '{"amount": 3, "after": 0}', key "spelled"))
    assert.are.equal(3, bank:ask(line .. "?timeout=9s", '{"after":0,"amount":3}', key "spelled"))
  end)

  it("keeps a failure, but gives the answer that came after a timeout or a kill", function()
    local refused = bank:request("POST /v1/call/account:late/refuse", nil, key "failure").body
    assert.are.equal(refused, bank:request("POST /v1/call/account:late/refuse", nil, key "failure").body)
    local line, body = "POST /v1/call/account:late/deposit_later", '{"amount": 3, "after": "700ms"}'
    assert.are.equal("timeout", bank:request(line .. "?timeout=200ms", body, key "late").code)
    bank:restart()
    assert.are.equal(3, bank:ask(line, body, key "late"))
    assert.are.equal(3, bank:ask("POST /v1/call/account:late/deposit", "0"))
  end)

  it("runs a repeat that comes while the first try is being withdrawn", function()
    local busy <close> = server.start { "--workers", "1", "--limit", "step_time=500ms", source = [[
      local p = require("stemma").process("p", { on_demand = true })
      function p.on:spin() while true do end end
      function p.on:add() self.state.n = (self.state.n or 0) + 1 return self.state.n end
    ]] }
    local spinner <close> = busy:connect()
    local first <close> = busy:connect()
    busy:ask("POST /v1/call/p/add")
    spinner:send("POST /v1/call/p/spin")
    socket.sleep(0.05)
    first:send("POST /v1/call/p/add?timeout=10ms", nil, key "again")
    socket.sleep(0.15)
    assert.are.equal(2, busy:ask("POST /v1/call/p/add", nil, key "again"))
    assert.are.equal(3, busy:ask("POST /v1/call/p/add"))
  end)

  it("is each token's own", function()
    local token = bank:ask("POST /v1/token?role=message").token
    assert.are.equal(1, bank:ask("POST /v1/call/account:own/deposit", "1", key "own"))
    assert.are.equal(2, bank:ask("POST /v1/call/account:own/deposit", "1", key("own", token)))
    assert.are.equal(2, bank:ask("POST /v1/call/account:own/deposit", "1", key("own", token)))
  end)

  it("makes a deploy count once, so that a late repeat undoes no newer one", function()
    local function deploy(comment, headers)
      local body = stemma.json.encode { ["app.lua"] = 'require("stemma").process("app") -- ' .. comment }
      return bank:ask("POST /v1/deploy", body, headers)
    end
    local first = deploy("one", key "deploy")
    deploy("two")
    bank:restart()
    assert.are.same(first, deploy("one", key "deploy"))
    assert.are.equal(2, #bank:ask("GET /v1/versions/app"))
    bank:ask("POST /v1/upgrade/app?dry_run", nil, key "upgrade")
    assert.are.equal("refused", bank:request("POST /v1/upgrade/app", nil, key "upgrade").code)
  end)

  it("makes one token, and a repeat does not bring it back once it is revoked", function()
    local first = bank:ask("POST /v1/token?role=read", nil, key "token")
    bank:ask("POST /v1/token/revoke/" .. first.id)
    bank:restart()
    assert.are.same(first, bank:ask("POST /v1/token?role=read", nil, key "token"))
    assert.are.equal(401, bank:request("GET /v1/list", nil, key(nil, first.token)).status)
  end)
end)
