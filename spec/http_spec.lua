local server = require "spec.support.server"
local stemma = require "stemma"

local BANK = "spec/fixtures/bank.lua"
local MSGPACK = { ["Content-Type"] = "application/msgpack" }

describe("over HTTP #threads", function()
  local bank
  lazy_setup(function() bank = server.start { path = BANK } end)
  lazy_teardown(function() local _ <close> = bank end)

  local function assert_error(status, code, ...)
    local response = bank:request(...)
    assert.are.same({ status, code }, { response.status, response.code }, response.body)
    return response
  end

  describe("an operation", function()
    it("takes the payload as its body, and answers the bare value, on one connection", function()
      local connection <close> = bank:connect()
      local function body(...) return connection:request(...).body end
      assert.are.equal('"/order:42"', body("POST /v1/start/order:42"))
      assert.are.equal("5", body("POST /v1/call/account:ada/deposit", "5"))
      assert.are.equal("5", body("GET /v1/query/account:ada/balance"))
      assert.are.equal("null", body("POST /v1/send/order:42/pay", "7"))
      assert.are.equal(7, connection:request("GET /v1/result/order:42").value.paid)
      assert.are.equal("completed", connection:request("GET /v1/inspect/order:42").value.status)
      assert.are.equal('{"a":[1,2],"b":"é"}', body("POST /v1/call/account:ada/echo", '{ "b": "é", "a": [1, 2] }'))
      assert.are.equal("null", body("POST /v1/call/account:ada/echo", ""))
    end)

    it("starts with a fresh id, at a root without one, or waiting for the result", function()
      assert.matches("^/order:%w+$", bank:ask("POST /v1/start/order"))
      assert.are.equal("/order", bank:ask("POST /v1/start?what=/order"))
      assert.are.equal(3, bank:ask("POST /v1/start/mirror?wait=30s", "3"))
      assert.are.equal(4, bank:ask("POST /v1/start/mirror?wait", "4"))
    end)

    it("finds its arguments in the path, the query or the body", function()
      bank:ask("POST /v1/call/account:forms/deposit", "2")
      local child = bank:ask("POST /v1/call/account:forms/open", '"sub"')
      assert.are.equal("sub", bank:ask("GET /v1/query" .. child .. "/id"))
      assert.are.equal("sub", bank:ask("GET /v1/query" .. child .. "?name=id"))
      for _, request in ipairs {
        { "GET /v1/query/account:forms/balance", "3" },
        { "POST /v1/query/account:forms/balance/", "3" },
        { "GET /v1/query//account%3Aforms/balance?payload=3" },
        { "GET /v1/query?path=%2Faccount%3Aforms&name=balance&payload=3&" },
      } do
        assert.are.equal(6, bank:ask(table.unpack(request)), request[1])
      end
      for _, request in ipairs {
        { "POST /v1/rollback/order/1" },
        { "POST /v1/rollback/order?version=1" },
        { "POST /v1/rollback/order", '{"version": 1}' },
        { "POST /v1/rollback", '{"process": "order", "version": 1}' },
      } do
        assert.are.same({ process = "order", version = 1 }, bank:ask(table.unpack(request)))
      end
      assert.are.equal('{"moved":[],"stayed":[]}', bank:request("POST /v1/upgrade/order?dry-run").body)
      assert.are.equal(1, #bank:ask("GET /v1/list/?limit=1"))
    end)

    it("keeps an id whole, whatever it holds", function()
      for _, id in ipairs { "a/b", "a b+c", "100%", "x?y#z", "é", "a:b", "", "a\0b" } do
        local path = "/" .. stemma.path("account", id)
        bank:ask("POST /v1/call" .. path .. "/deposit", "1")
        assert.are.equal(id, bank:ask("GET /v1/query" .. path .. "/id"))
        assert.are.equal(id, bank:client():query(path, "id"))
      end
    end)

    it("deploys the sources in its body, and reads no file of the server's", function()
      local sources = { ["one.lua"] = 'require("stemma").process("one")' }
      assert.is_true(bank:ask("POST /v1/deploy", stemma.json.encode(sources))[1].changed)
      assert.is_false(bank:ask("POST /v1/deploy", stemma.json.encode { files = sources })[1].changed)
      assert_error(403, "refused", "POST /v1/deploy", stemma.json.encode(BANK))
      assert.matches("two.lua:1", assert_error(400, "bad_script", "POST /v1/deploy", '{"two.lua": "end"}').body)
    end)

    it("answers requests that were sent together, in order", function()
      local connection <close> = bank:connect()
      connection:write(connection:format("POST /v1/call/account:piped/deposit", "1"):rep(20))
      for count = 1, 20 do assert.are.equal(count, connection:read().value) end
    end)

    it("takes a body in chunks, and large ones both ways", function()
      local connection <close> = bank:connect()
      connection:send("POST /v1/call/account:ada/echo", nil, { ["Transfer-Encoding"] = "chunked" })
      connection:write("3\r\n[1,\r\n2\r\n2]\r\n0\r\n\r\n")
      assert.are.equal("[1,2]", connection:read().body)
      local large = '"' .. ("large"):rep(400000) .. '"'
      assert.is_true(large == connection:request("POST /v1/call/account:large/echo", large).body)
    end)

    it("holds no thread while it waits", function()
      local function threads() return bank:measure("Threads") end
      bank:ask("POST /v1/start/order:awaited")
      bank:ask("GET /v1/list")
      local before, waiting = threads(), {}
      for i = 1, 200 do
        waiting[i] = bank:connect()
        waiting[i]:send("GET /v1/result/order:awaited")
      end
      assert.are.equal(1, #bank:ask("GET /v1/list/order:awaited"))
      assert.is_true(threads() <= before)
      bank:ask("POST /v1/send/order:awaited/pay", "9")
      for _, each in ipairs(waiting) do
        local connection <close> = each
        assert.are.equal(9, connection:read().value.paid)
      end
    end)
  end)

  describe("MessagePack", function()
    it("is answered in kind, with bytes that are no text as bin", function()
      local value = "\x94\xcb\x3f\xf0\0\0\0\0\0\0\xa3a\0b\xc4\x01\xff\x90"
      local response = bank:request("POST /v1/call/account:ada/echo", value, MSGPACK)
      assert.are.equal("application/msgpack", response.headers["content-type"])
      assert.are.equal(value, response.body)
    end)

    it("follows Accept, also for errors", function()
      local accept = { Accept = "application/msgpack" }
      assert.are.equal("\x92\x01\x02", bank:request("POST /v1/call/account:ada/echo", "[1,2]", accept).body)
      assert.matches("^\x81\xa5error.*\xa9not_found", bank:request("GET /v1/inspect/order:none", nil, accept).body)
      local headers = { ["Content-Type"] = "application/x-msgpack", Accept = "application/json" }
      assert.are.equal("[1,2]", bank:request("POST /v1/call/account:ada/echo", "\x92\x01\x02", headers).body)
    end)
  end)

  describe("an error", function()
    it("has a status that fits its code", function()
      bank:ask("POST /v1/start/order:taken")
      assert_error(409, "exists", "POST /v1/start/order:taken")
      assert_error(504, "timeout", "GET /v1/result/order:taken?timeout=1ms")
      bank:ask("POST /v1/terminate/order:taken")
      assert_error(410, "ended", "POST /v1/send/order:taken/pay")
      assert_error(410, "terminated", "GET /v1/result/order:taken")
      assert_error(404, "not_found", "POST /v1/call/order:none/pay")
      assert_error(404, "no_handler", "POST /v1/call/account:ada/nothing")
      assert_error(403, "refused", "POST /v1/call/account:ada/_audit")
      assert_error(500, "failed", "POST /v1/call/account:ada/crash")
      assert_error(406, "bad_value", "POST /v1/call/account:ada/divide", "0")
    end)

    it("of the user's arrives whole", function()
      assert.are.same(
        { error = { code = "overdrawn", message = "not enough", short = 4, source = "/account:ada" } },
        assert_error(422, "overdrawn", "POST /v1/call/account:ada/refuse").value
      )
    end)

    it("names what is wrong with the request", function()
      for _, case in ipairs {
        { 404, "not_found", "GET /v1/frobnicate", "frobnicate" },
        { 404, "not_found", "GET /v2/list", "/v1/" },
        { 405, "bad_value", "GET /v1/call/account:ada/deposit", "POST" },
        { 405, "bad_value", "DELETE /healthz", "GET" },
        { 400, "bad_value", "POST /v1/call/account:ada", "name is missing" },
        { 400, "bad_value", "GET /v1/list?limt=3", "limt" },
        { 400, "bad_value", "GET /v1/list?limit=many", "limit" },
        { 400, "bad_value", "GET /v1/list?limit=1&limit=2", "twice" },
        { 400, "bad_value", "GET /v1/inspect/order:%zz", "escape" },
        { 400, "bad_value", "GET /v1/versions/order/1", "no argument left" },
      } do
        assert.matches(case[4], assert_error(table.unpack(case, 1, 3)).value.error.message, 1, true)
      end
    end)

    it("answers a malformed or too deeply nested body, and the connection goes on", function()
      local connection <close> = bank:connect()
      local packed = { ["Content-Type"] = "application/msgpack", Accept = "application/json" }
      for _, case in ipairs {
        { "bad_value", '{"a":' },
        { "bad_value", "1 2" },
        { "bad_value", '"\xff"' },
        { "bad_value", "9223372036854775808" },
        { "limit", ("["):rep(101) .. ("]"):rep(101) },
        { "limit", ("["):rep(1000000) },
        { "bad_value", "\x92\x01", packed },
        { "bad_value", "\x01\x01", packed },
        { "bad_value", "\xdd\xff\xff\xff\xff", packed },
        { "bad_value", "\xd4\x01\x01", packed },
        { "limit", ("\x91"):rep(101) .. "\x01", packed },
        { "limit", ("\x91"):rep(1000000), packed },
      } do
        local response = connection:request("POST /v1/call/account:ada/echo", case[2], case[3])
        assert.are.same({ case[1], case[1] == "limit" and 413 or 400 }, { response.code, response.status })
      end
      local deepest = ("["):rep(100) .. ("]"):rep(100)
      assert.are.equal(deepest, connection:request("POST /v1/call/account:ada/echo", deepest).body)
      assert.are.equal("1", connection:request("POST /v1/call/account:ada/echo", "\xef\xbb\xbf1\r\n").body)
    end)
  end)

  it("/healthz needs no token", function()
    assert.are.equal(200, bank:request("GET /healthz", nil, { Authorization = false }).status)
  end)

  it("openapi.json describes requests that work", function()
    local document = bank:ask("GET /v1/openapi.json")
    assert.are.equal("3.0.3", document.openapi)
    assert.is_table(document.paths["/v1/call/{path}/{name}"].post.requestBody.content["application/msgpack"])
    local client, count = bank:client(), 0
    for url, methods in pairs(document.paths) do
      local method, described = next(methods)
      for _, parameter in ipairs(described.parameters or {}) do
        assert.are.equal(parameter["in"] == "path", url:find("{" .. tostring(parameter.name) .. "}", 1, true) ~= nil)
      end
      if url ~= "/healthz" then
        count = count + 1
        assert.is_function(client[described.operationId])
        -- The one argument that is wrong shows that the route and the method were right.
        local line = ("%s %s?no_such=1"):format(method:upper(), url:gsub("{.-}", "a"))
        assert.matches("no_such", assert_error(400, "bad_value", line).body)
      end
    end
    assert.is_true(count >= 23)
  end)
end)

describe("a value that JSON makes hard", function()
  it("goes whole through a child, the state and a restart, over HTTP and the command line", function()
    local bank <close> = server.start { path = BANK }
    local values = "[9007199254740993,9223372036854775807,-9223372036854775808,1.0,0.1,-0.0,[],{},[1,null,2]]"
    bank:ask("POST /v1/call/account:http/keep", values)
    assert.are.equal(0, bank:run { "call", "/account:cli", "keep", values }.status)
    bank:restart()
    assert.are.equal(values, bank:request("GET /v1/query/account:http/kept").body)
    assert.are.equal(values .. "\n", bank:run { "query", "/account:cli", "kept" }.out)
    for _, id in ipairs { "http", "cli" } do
      assert.are.equal(
        "integer integer integer float float float table table table",
        table.concat(bank:ask("GET /v1/query/account:" .. id .. "/kinds"), " ")
      )
    end
    assert.matches("bad_value", bank:run { "call", "/account:cli", "keep", "9223372036854775808" }.err)
    assert.matches("bad_value", bank:run { "call", "/account:cli", "divide", "0" }.err)
  end)
end)
