local server = require "spec.support.server"

local BANK = "spec/fixtures/bank.lua"
local ECHO = "POST /v1/call/account:ada/echo"
local CHUNKED = { ["Transfer-Encoding"] = "chunked" }

local function start(config) return server.start { path = BANK, config = config } end

local function assert_serves(bank) assert.are.equal(1, bank:ask(ECHO, "1")) end

local function connect_many(bank, count)
  local all = setmetatable({}, {
    __close = function(self)
      for _, connection in ipairs(self) do connection.socket:close() end
    end,
  })
  for i = 1, count do all[i] = bank:connect() end
  return all
end

describe("a body that is too large #threads", function()
  local bank
  lazy_setup(function() bank = start 'limits = { message_bytes = "100KiB" }' end)
  lazy_teardown(function() local _ <close> = bank end)

  local function assert_limit(response) assert.are.same({ 413, "limit" }, { response.status, response.code }) end

  it("is refused before any of it is sent", function()
    assert_limit(bank:request(ECHO, nil, { ["Content-Length"] = 1 << 40 }))
  end)

  it("is refused to a client that reads only after sending it all", function()
    assert_limit(bank:request(ECHO, ("x"):rep(30 << 20)))
    assert.are.equal(401, bank:request(ECHO, ("x"):rep(30 << 20), { Authorization = "Bearer wrong" }).status)
  end)

  it("is refused if it is only just so, or comes in chunks", function()
    assert_limit(bank:request(ECHO, '"' .. ("x"):rep(100 << 10) .. '"'))
    assert.are.equal(200, bank:request(ECHO, '"' .. ("x"):rep(99 << 10) .. '"').status)
    local connection <close> = bank:connect()
    connection:send(ECHO, nil, CHUNKED)
    connection:write(("1000\r\n" .. ("x"):rep(4096) .. "\r\n"):rep(100) .. "0\r\n\r\n")
    assert_limit(connection:read())
  end)

  it("is cut off if it never ends", function()
    local connection <close> = bank:connect()
    connection:send(ECHO, nil, CHUNKED)
    local chunk = "100000\r\n" .. ("x"):rep(1 << 20) .. "\r\n"
    server.eventually(function() return select(2, connection.socket:send(chunk)) end)
    assert_serves(bank)
  end)

  it("does not keep a deploy from being larger than a message", function()
    bank:ask("POST /v1/deploy", ([[{"big.lua": "require('stemma').process('big') --%s"}]]):format(("x"):rep(1 << 20)))
  end)
end)

describe("what is no HTTP", function()
  it("gets an error or a closed connection, and others go on", function()
    local bank <close> = start()
    for _, bytes in ipairs {
      "\1\2 \xff\r\n\r\n",
      "GET /healthz HTTP/9.9\r\n\r\n",
      "GET /" .. ("a"):rep(40000) .. " HTTP/1.1\r\n\r\n",
      "POST /healthz HTTP/1.1\r\nContent-Length: many\r\n\r\n",
      bank:connect():format(ECHO, nil, CHUNKED) .. "zz\r\n",
    } do
      local connection <close> = bank:connect()
      connection:write(bytes)
      local response = connection:read()
      assert.is_true(not response or response.status >= 400)
      assert_serves(bank)
    end
  end)
end)

describe("a slow client #threads", function()
  it("is dropped if it is silent, or trickles its head or its body, while others go on", function()
    local bank <close> = start 'client_timeout = "300ms"'
    local resting <close> = bank:connect()
    local slow <close> = connect_many(bank, 3)
    resting:request(ECHO, "1")
    slow[2]:write("GET /healthz HTTP/1.1\r\nX: ")
    slow[3]:send(ECHO, nil, { ["Content-Length"] = 100000 })
    server.eventually(function()
      assert_serves(bank)
      local head_goes_on, body_goes_on = slow[2].socket:send("x"), slow[3].socket:send("1")
      return not head_goes_on and not body_goes_on
    end)
    assert.is_nil(slow[1]:read())
    assert.are.equal(200, resting:request(ECHO, "1").status)
  end)

  it("is dropped if it rests for too long, but not while it waits for an answer", function()
    local bank <close> = start 'client_timeout = "500ms" idle_timeout = "500ms"'
    local connection <close> = bank:connect()
    assert.are.equal(200, connection:request("POST /v1/start/order?wait", '{"sleep": "1500ms"}').status)
    assert.is_nil(connection:read())
  end)
end)

describe("clients with large bodies or answers #slow", function()
  it("are told to try again once those fill their share of memory, while small ones go on", function()
    local bank <close> = start 'client_timeout = "1m"'
    local size = 15 << 20
    local body, uploads <close> = '"' .. ("x"):rep(size - 2), connect_many(bank, 20)
    for _, upload in ipairs(uploads) do
      upload:send("POST /v1/call/account:ada/measure", body, { ["Content-Length"] = size })
    end
    assert_serves(bank)
    assert.is_true(bank:measure("VmRSS") < 250 << 10)
    local statuses = {}
    for _, upload in ipairs(uploads) do
      upload:write('"')
      local response = upload:read()
      statuses[response.status] = response.code or response.value
    end
    assert.are.same({ [200] = size - 2, [429] = "full" }, statuses)
    assert.are.equal(size - 2, bank:ask("POST /v1/call/account:ada/measure", body .. '"'))
  end)
end)

describe("a client that vanishes #threads", function()
  it("in mid-request or before its answer harms nothing", function()
    local bank <close> = start()
    local whole = bank:connect():format("POST /v1/call/account:ada/deposit", "10")
    for _, request in ipairs { whole:sub(1, 20), whole:sub(1, -2) } do
      local connection <close> = bank:connect()
      connection:write(request)
    end
    for _, request in ipairs { { "POST /v1/call/account:ada/make", "5000000" }, { "GET /v1/list" } } do
      local connection <close> = bank:connect()
      connection:send(table.unpack(request))
    end
    assert.are.equal(1, bank:ask("POST /v1/call/account:ada/deposit", "1"))
  end)

  it("gives up its place among those that wait, who never take all places", function()
    local bank <close> = start "connections = 40"
    bank:ask("POST /v1/start/order:1")
    local function is_full() return bank:request("GET /v1/result/order:1?timeout=1ms").code == "full" end
    do
      local waiting <close> = connect_many(bank, 36)
      for _, connection in ipairs(waiting) do connection:send("GET /v1/result/order:1") end
      server.eventually(is_full)
      assert.are.equal("running", bank:ask("GET /v1/inspect/order:1").status)
    end
    server.eventually(function() return not is_full() end)
  end)
end)

describe("a flood of connections #threads", function()
  it("shuts out neither new clients nor those that are there", function()
    local bank <close> = start 'connections = 32 client_timeout = "1m"'
    local known <close> = bank:connect()
    local waiting <close> = bank:connect()
    known:request("POST /v1/start/order:1")
    waiting:send("GET /v1/result/order:1")
    known:request(ECHO, "1")
    local flood <close> = connect_many(bank, 500)
    assert_serves(bank)
    assert.is_nil(flood[1]:read())
    known:request("POST /v1/send/order:1/pay", "3")
    assert.are.equal(3, waiting:read().value.paid)
  end)

  it("leaves the store its files when the system allows few", function()
    local bank <close> = server.start { path = BANK, under = { "prlimit", "--nofile=300" } }
    local _ <close> = connect_many(bank, 500)
    bank:ask("POST /v1/backup?folder=" .. bank.folder.path .. "/copy")
    assert_serves(bank)
  end)
end)
