local files = require "spec.support.files"
local server = require "spec.support.server"
local stemma = require "stemma"

local BANK = "spec/fixtures/bank.lua"

describe("a token #threads", function()
  local bank
  lazy_setup(function() bank = server.start { path = BANK } end)
  lazy_teardown(function() local _ <close> = bank end)

  local function mint(query) return bank:ask("POST /v1/token?" .. query).token end
  local function as(token, line, body) return bank:request(line, body, { Authorization = "Bearer " .. token }) end

  it("is always wanted", function()
    local whole = bank.token
    local right = "Bearer " .. whole
    for _, header in ipairs { false, "", "Bearer", "Bearer ", whole, right .. "x", right:sub(1, -2) } do
      for _, line in ipairs { "GET /v1/list", "GET /v1/openapi.json", "GET /v1/nothing" } do
        local response = bank:request(line, nil, { Authorization = header })
        assert.are.same({ 401, "refused" }, { response.status, response.code })
        assert.are.equal("Bearer", response.headers["www-authenticate"])
      end
    end
    assert.are.equal(200, bank:request("GET /v1/list", nil, { Authorization = "bearer  " .. whole }).status)
  end)

  it("may do what its role allows, and no more", function()
    local needs = {}
    for name in ("start call send take ack nack begin commit abort prepare"):gmatch("%l+") do needs[name] = 2 end
    for rank, role in ipairs { "read", "message", "admin" } do
      local token = mint("role=" .. role)
      for url, methods in pairs(bank:ask("GET /v1/openapi.json").paths) do
        local name = url:match("^/v1/(%w+)")
        local allowed = rank >= (needs[name] or methods.get and 1 or 3)
        -- An argument that is wrong is looked at only if the role is right.
        if name then
          assert.are.equal(allowed and 400 or 403, as(token, "POST /v1/" .. name .. "?no_such").status, name)
        end
      end
    end
  end)

  it("cannot send dead letters past its prefix by naming the property twice", function()
    local token = mint("role=admin&path=/queue:mine")
    local headers = { Authorization = "Bearer " .. token, Accept = "application/json" }
    headers["Content-Type"] = "application/msgpack"
    local twice = "\x82\xabdead_letter\xac/queue:other\xabdead_letter\xc0"
    assert.are.equal(403, bank:request("POST /v1/start/queue:mine", twice, headers).status)
    assert.are.equal(200, as(token, "POST /v1/start/queue:mine").status)
    assert.are.equal(403, bank:request("POST /v1/configure/queue:mine", twice, headers).status)
  end)

  it("is printed alone by the command, is listed without its secret, and can be revoked", function()
    local token = bank:run { "token", "--role", "read", "--name", "dashboard" }.out:match("^(%S+)\n$")
    local connection <close> = bank:connect(token)
    assert.are.equal(200, connection:request("GET /v1/list").status)
    local listed = bank:run { "token", "list" }.out
    assert.is_nil(listed:find(token, 1, true))
    assert.are.equal(0, bank:run { "token", "revoke", listed:match("(%x+) +read +/ [^\n]*dashboard") }.status)
    assert.are.equal(401, connection:request("GET /v1/list").status)
    assert.is_nil(bank:run { "token", "list" }.out:find("dashboard"))
    assert.are.equal(404, bank:request("POST /v1/token/revoke/nothing").status)
    assert.matches("role is missing", bank:run { "token" }.err)
    assert.matches("message", bank:run { "token", "--role", "owner" }.err)
  end)

  it("outlasts a kill, as its revocation does, and is nowhere on the disk", function()
    local kept = bank:ask("POST /v1/token?role=read", nil, { ["Idempotency-Key"] = "kept" }).token
    local revoked = mint("role=read")
    bank:ask("POST /v1/token/revoke/" .. revoked)
    for _, name in ipairs(files.list(bank.data, "")) do
      local stored = name:find("^%.") and "" or files.read(bank.data .. "/" .. name)
      assert.is_nil(stored:find(kept:sub(-20), 1, true) or stored:find(bank.token, 1, true), name)
    end
    bank:restart()
    assert.are.equal(200, as(kept, "GET /v1/list").status)
    assert.are.equal(401, as(revoked, "GET /v1/list").status)
  end)

  it("takes those that it made with it when it is revoked, and no others", function()
    local line = { mint("role=admin") }
    for i = 2, 4 do line[i] = as(line[i - 1], "POST /v1/token?role=admin&name=heir").value.token end
    bank:ask("POST /v1/token/revoke/" .. line[2])
    for _ = 1, 2 do
      local statuses = {}
      for i, token in ipairs(line) do statuses[i] = as(token, "GET /v1/list").status end
      assert.are.same({ 200, 401, 401, 401 }, statuses)
      assert.is_nil(bank:request("POST /v1/token/list").body:find("heir"))
      bank:restart()
    end
  end)

  describe("with a prefix", function()
    local OWN, OTHER = "/account:ada", "/account:adam"
    local token
    lazy_setup(function()
      token = mint("role=admin&path=" .. OWN)
      local client = bank:client()
      for _, path in ipairs { OWN, OTHER } do
        client:call(path, "open", "savings")
        client:call(path, "note", "a note")
        client:send(path, "refuse")
      end
      client:call(OTHER, "forward", { to = OWN, name = "deposit", payload = 1 })
      client:start("/order:gate")
      client:send(OWN, "forward", { to = OTHER, name = "hold" })
      server.eventually(function() return client:query(OTHER, "begun") end)
    end)

    it("reaches that path and those below it, by whole segments", function()
      assert.are.equal(1, as(token, "GET /v1/query" .. OWN .. "/balance").value)
      assert.are.equal(2, as(token, "POST /v1/call" .. OWN .. "/account:savings/deposit", "2").value)
      assert.are.equal(1, as(token, "GET /v1/query/account:%61da/balance").value)
      for _, path in ipairs { OTHER, "/account", OWN .. "%2Fx", "/account:nobody" } do
        assert.are.equal(403, as(token, "GET /v1/query" .. path .. "/balance").status, path)
      end
      assert.are.equal(400, as(token, "GET /v1/inspect" .. OWN .. "/.." .. OTHER).status)
    end)

    it("is refused in any role by every operation outside it, and by those on the whole server", function()
      local fillings = { path = OTHER:sub(2), what = OTHER:sub(2), version = "1", process = "account", name = "id" }
      bank:ask("POST /v1/send/queue:other/job")
      fillings.receipt = bank:ask("POST /v1/take/queue:other")[1].receipt
      fillings.id = bank:ask("POST /v1/begin")
      local by_role = { admin = token }
      for _, role in ipairs { "read", "message" } do by_role[role] = mint("role=" .. role .. "&path=/account:eve") end
      for url, methods in pairs(bank:ask("GET /v1/openapi.json").paths) do
        local line = "POST " .. url:gsub("{(.-)}", function(name) return fillings[name] or "x" end)
        for _, parameter in ipairs((methods.get or methods.post).parameters or {}) do
          if parameter.name == "path" and parameter["in"] == "query" then line = line .. "?path=" .. OTHER end
        end
        if line:find("/v1/commit") or line:find("/v1/abort") then line = line .. "/" .. fillings.id end
        if line:find("/v1/prepare") then line = line .. "?xid=x" end
        for role, narrow in pairs(url ~= "/healthz" and url ~= "/v1/begin" and by_role or {}) do
          assert.are.equal(403, as(narrow, line).status, role .. ": " .. line)
          assert.are.equal(403, as(narrow, methods.get and line:gsub("POST", "GET", 1) or line).status, line)
        end
      end
      assert.are.equal("running", bank:ask("GET /v1/inspect" .. OTHER).status)
      assert.are.equal(1, bank:ask("GET /v1/inspect/queue:other").state.unfinished)
      assert.are.equal(403, as(token, "POST /v1/start/account").status)
    end)

    it("sees nothing outside it", function()
      for _, line in ipairs { "list", "list/?process=account", "tree", "tree/", "logs", "faults", "why" .. OWN } do
        local body = as(token, "GET /v1/" .. line).body
        assert.matches(OWN .. '"', body, 1, true)
        assert.is_nil(body:find(OTHER) or body:find("/order"), line)
      end
      assert.matches('"sender":"(hidden)"', as(token, "GET /v1/history" .. OWN).body, 1, true)
      assert.are.equal("hidden", as(token, "GET /v1/why" .. OWN).value.cause.kind)
      assert.are.equal("/order:gate", bank:ask("GET /v1/why" .. OWN).cause.path)
    end)

    it("upgrades only within it", function()
      bank:ask("POST /v1/deploy", stemma.json.encode { ["bank.lua"] = files.read(BANK) .. "-- Again.\n" })
      local answer = as(token, "POST /v1/upgrade/account").value
      assert.are.same({ moved = { OWN, OWN .. "/account:savings" }, stayed = {} }, answer)
    end)

    it("makes, lists and revokes only tokens within it", function()
      local wide = mint("role=read")
      for _, query in ipairs { "role=admin", "role=read&path=/" } do
        assert.are.equal(403, as(token, "POST /v1/token?" .. query).status, query)
      end
      local below = as(token, "POST /v1/token?role=read&path=" .. OWN .. "/account:savings").value
      assert.are.equal(403, as(below.token, "GET /v1/inspect" .. OWN).status)
      assert.are.equal(2, #as(token, "POST /v1/token/list").value)
      assert.are.equal(404, as(token, "POST /v1/token/revoke/" .. wide).status)
      assert.are.equal(200, as(token, "POST /v1/token/revoke/" .. below.id).status)
    end)
  end)
end)
