local server = require "spec.support.server"
local stemma = require "stemma"

local CLIENTS, COUNTERS, DEPLOYS, KILLS = 64, 8, 50, 20

-- Each call goes through two instances, and each of its effects has a number of its own.
local function sources(version)
  return stemma.json.encode {
    ["app.lua"] = ([[
      local stemma = require "stemma"
      local counter = stemma.process("counter", { on_demand = true, upgrade = "auto" })
      function counter:init() self.state.total = 0 end
      function counter.on:add()
        self:send("/ledger", "add")
        self.state.total = self.state.total + 1
        return self.state.total
      end
      function counter.query:total() return self.state.total end
      local ledger = stemma.process("ledger", { on_demand = true })
      function ledger.on:add() self.state.total = (self.state.total or 0) + 1 end
      function ledger.query:total() return self.state.total end
      -- Version %d.
    ]]):format(version),
  }
end

describe("64 clients, through 50 deploys and 20 kills #slow", function()
  it("have each acknowledged call counted exactly once, and none fails", function()
    local app <close> = server.start()
    app:ask("POST /v1/deploy", sources(1))
    local clients, seen, acknowledged, repeated = {}, {}, 0, 0
    for i = 1, CLIENTS do clients[i] = { id = i, calls = 0, counter = "/counter:" .. i % COUNTERS } end

    local function send(client)
      local key = { ["Idempotency-Key"] = client.id .. "-" .. client.calls }
      client.connection:send("POST /v1/call" .. client.counter .. "/add", nil, key)
    end

    local function take(client, response)
      assert(response.status == 200, response.body)
      local effect = client.counter .. "=" .. response.value
      assert(not seen[effect], "two calls were answered with " .. effect)
      seen[effect], acknowledged, client.calls = true, acknowledged + 1, client.calls + 1
    end

    -- Every client always has a call under way.
    local function work(calls)
      for i = 1, calls do
        local client = clients[i % CLIENTS + 1]
        take(client, assert(client.connection:read(), "the server hung up"))
        send(client)
      end
    end

    local function connect()
      for _, client in ipairs(clients) do
        client.connection = app:connect()
        send(client)
      end
    end

    local function kill()
      app.job:kill()
      for _, client in ipairs(clients) do
        local connection <close> = client.connection
        local response = connection:read()
        if response then take(client, response) else repeated = repeated + 1 end
      end
      app:start()
    end

    connect()
    for round = 1, DEPLOYS do
      local deployer <close> = app:connect()
      deployer:send("POST /v1/deploy", sources(round + 1))
      work(200 + round * 7)
      assert.are.equal(200, deployer:read().status)
      if round * KILLS // DEPLOYS > (round - 1) * KILLS // DEPLOYS then
        for _, client in ipairs(clients) do take(client, client.connection:read()) end
        for _, client in ipairs(clients) do send(client) end
        kill()
        connect()
      end
    end
    for _, client in ipairs(clients) do
      local connection <close> = client.connection
      take(client, connection:read())
    end

    local counted = 0
    for i = 0, COUNTERS - 1 do counted = counted + app:ask(("GET /v1/query/counter:%d/total"):format(i)) end
    assert.are.equal(acknowledged, counted)
    server.eventually(function() return app:ask("GET /v1/query/ledger/total") >= counted end)
    assert.are.equal(counted, app:ask("GET /v1/query/ledger/total"))
    assert.are.equal(DEPLOYS + 1, #app:ask("GET /v1/versions/counter"))
    assert.is_true(repeated > 0)
  end)
end)
