-- STOMP, frame by frame. Real clients are in stomp_clients_spec.lua, and bad input in stomp_limits_spec.lua.
local server = require "spec.support.server"
local stomp = require "spec.support.stomp"

local SOURCE = [[
local stemma = require "stemma"
local desk = stemma.process("desk", { on_demand = true })
function desk.on:listen(path) self:subscribe(path) end
function desk.on:put(what) self:send(what.to, "note", what.payload or "\xff\0", { headers = what.headers }) end
function desk.on:ask(payload) return self:call("/queue:work", "resize", payload) end
function desk.on:double(n) self:send(self.message.headers["reply-to"], "doubled", 2 * n) end
function desk.on:message(payload) self:send("/queue:seen", "seen", { type = type(payload), payload = payload }) end
]]

describe("STOMP #threads", function()
  local broker, client, session
  before_each(function()
    broker = stomp.serve { source = SOURCE }
    client, session = broker:client(), stomp.connect(broker)
  end)
  after_each(function()
    session:close()
    client:close()
    local _ <close> = broker
  end)

  local function put(destination, ...)
    for _, body in ipairs { ... } do session:ask("SEND", { destination = destination }, body) end
  end

  local function subscribe(destination, headers, on)
    headers = headers or {}
    headers.destination, headers.id = destination, headers.id or destination;
    (on or session):ask("SUBSCRIBE", headers)
  end

  local function await_depth(path, depth)
    server.eventually(function() return stomp.state(broker, path).depth == depth end)
  end

  local function queues_under(path)
    local paths = {}
    for _, row in ipairs(client:queues(path)) do paths[#paths + 1] = row.process == "queue" and row.path or nil end
    return paths
  end

  it("agrees on the highest version that both have", function()
    for accepted, version in pairs { ["1.0,1.1,2.0"] = "1.1", ["1.2, 1.1"] = "1.2", [false] = "1.0" } do
      local other <close> = stomp.connect(broker, { ["accept-version"] = accepted })
      assert.are.equal(version, other.connected.headers.version)
    end
  end)

  it("serves a 1.0 client, which pads headers and names no subscription", function()
    local old <close> = stomp.connect(broker, { ["accept-version"] = false })
    old:write("SUBSCRIBE\ndestination: /queue/a\nack: client\n\n\0")
    session:ask("SEND", { destination = "/queue/a", note = "a\\cb\\nforged\\cyes" }, "x")
    local message = old:message()
    assert.are.equal("a:b forged:yes", message.headers.note)
    old:ask("ACK", { ["message-id"] = message.headers["message-id"] })
    old:ask("UNSUBSCRIBE", { destination = "/queue/a" })
    assert.are.equal(0, stomp.state(broker, "/queue:a").depth)
  end)

  it("passes bodies and headers from client to client as they are, across a crash", function()
    local bodies = { "plain", "\0\xff\0", '{"b": 1.10,  "a": null}', '"quoted"', "{cut", "", ("é"):rep(300000) }
    for _, body in ipairs(bodies) do
      session:ask("SEND", { destination = "/queue/a b/é", ["k\\cy"] = " a\\nb\\\\ \\r ", empty = "" }, body)
    end
    broker:restart()
    session = stomp.connect(broker)
    subscribe("/queue/a b/é", { id = "s" })
    for _, body in ipairs(bodies) do
      local message = session:message()
      local headers = message.headers
      assert.is_true(body == message.body)
      assert.are.same({ " a\\nb\\\\ \\r ", "", "/queue/a b/é", "s" },
        { headers["k\\cy"], headers.empty, headers.destination, headers.subscription })
      assert.is_nil(headers.receipt)
    end
  end)

  it("reads frames that come byte by byte, with CRLF, blank lines between and repeated headers", function()
    subscribe("/queue/a")
    for byte in ("\r\n\nSEND\r\ndestination:/queue/a\r\nk:first\r\nk:second\r\n\r\nno length\0\n"):gmatch(".") do
      session:write(byte)
    end
    local message = session:message()
    assert.are.same({ "first", "no length" }, { message.headers.k, message.body })
  end)

  it("gives a process JSON as a value, and any other body as a string", function()
    client:call("/desk", "listen", "/queue:in")
    put("/queue/in", '{"n": [1]}', "12", "not JSON")
    session:ask("SEND", { destination = "/queue/in", ["content-type"] = "text/plain" }, "12")
    subscribe("/queue/seen")
    assert.are.same({
      '{"payload":{"n":[1]},"type":"table"}', '{"payload":12,"type":"number"}',
      '{"payload":"not JSON","type":"string"}', '{"payload":"12","type":"string"}',
    }, session:bodies(4))
  end)

  it("lets an HTTP client take what is not text", function()
    session:ask("SEND", { destination = "/queue/a", k = "\xff" }, "\xff\0")
    session:ask("SEND", { destination = "/queue/a" }, "\xfe")
    assert.is_string(broker:ask("POST /v1/take/queue:a")[1].receipt)
    assert.are.equal("\xfe", client:take("/queue:a")[1].payload)
  end)

  it("gives a client a process's value as JSON, with headers that cannot forge others", function()
    subscribe("/queue/out")
    local headers = { n = 1.5, ok = true, destination = "/queue/forged", text = "a\nack:1\0" }
    client:call("/desk", "put", { to = "/queue:out", payload = "text", headers = headers })
    client:call("/desk", "put", { to = "/queue:out", payload = "text", headers = { ["content-type"] = "text/plain" } })
    client:call("/desk", "put", { to = "/queue:out" })
    local message = session:message()
    headers = message.headers
    assert.are.same({ '"text"', "application/json", "note", "1.5", "true", "/queue/out", "a\\nack\\c1 " },
      { message.body, headers["content-type"], headers.name, headers.n, headers.ok, headers.destination, headers.text })
    assert.are.same({ "text", "\xff\0" }, session:bodies(2))
  end)

  it("gives receipts in the order of the frames, whichever queues they are for", function()
    local frames = {}
    for i = 1, 20000 do frames[i] = stomp.format("SEND", { destination = "/queue/q" .. i % 7, receipt = i }, "x") end
    session:write(table.concat(frames) .. stomp.format("DISCONNECT", { receipt = #frames + 1 }))
    for i = 1, #frames + 1 do assert(session:read().headers["receipt-id"] == tostring(i)) end
    assert.is_nil(session:read())
  end)

  it("takes all that a client sent before it hung up", function()
    session:write(stomp.format("SEND", { destination = "/queue/a" }, "x"):rep(20000))
    session:close()
    await_depth("/queue:a", 20000)
  end)

  it("holds a consumer to its prefetch, or else to the queue's", function()
    for i, case in ipairs {
      { 2, {}, { ack = "client", ["prefetch-count"] = 2 } },
      { 3, { prefetch = 3 }, { ack = "client-individual" } },
      { 1, { prefetch = 1 }, { ack = "client" } },
      { 1, {}, { ack = "client-individual" } },
      { 5, { max_attempts = 2 }, { ack = "client" } },
    } do
      local count, path = case[1], client:start("/queue:" .. i, case[2])
      put(path, "1", "2", "3", "4", "5")
      subscribe(path, case[3])
      session:bodies(count)
      assert.are.equal(count, stomp.state(broker, path).unfinished)
    end
  end)

  it("gives what a vanished consumer held to the next, in order", function()
    put("/queue/a", "1", "2", "3")
    local first = stomp.connect(broker)
    subscribe("/queue/a", { ack = "client-individual", prefetch = 3 }, first)
    first:message()
    first:ask("ACK", { id = first:message().headers.ack })
    first:close()
    subscribe("/queue/a")
    assert.are.same({ "1", "3" }, session:bodies(2))
  end)

  it("aborts a vanished client's transaction", function()
    put("/queue/a", "kept")
    local other = stomp.connect(broker)
    subscribe("/queue/a", { ack = "client" }, other)
    other:send("BEGIN", { transaction = "t" })
    other:send("ACK", { transaction = "t", id = other:message().headers.ack })
    other:ask("SEND", { transaction = "t", destination = "/queue/a" }, "never")
    other:close()
    subscribe("/queue/a")
    assert.are.same({ "kept" }, session:bodies(1))
    put("/queue/a", "last")
    assert.are.same({ "last" }, session:bodies(1))
  end)

  it("selects by headers, taking their text for numbers", function()
    subscribe("/topic/t", { id = 1, selector = "price > 10" })
    subscribe("/queue/q", { id = 2, selector = "price > 10" })
    for _, destination in ipairs { "/topic/t", "/queue/q" } do
      for _, price in ipairs { "9", "12", "dear", "10.5" } do
        session:ask("SEND", { destination = destination, price = price }, price)
      end
      assert.are.same({ "12", "10.5" }, session:bodies(2))
    end
    await_depth("/queue:q", 2)
  end)

  it("moves what has expired to the dead letters", function()
    session:ask("SEND", { destination = "/queue/a", expiration = 1 }, "rabbit")
    session:ask("SEND", { destination = "/queue/b", expires = 1000 }, "active")
    session:ask("SEND", { destination = "/queue/c", expires = 0 }, "never")
    await_depth("/queue:dead", 2)
    subscribe("/queue/dead")
    assert.are.equal("expired", session:message().headers.reason)
    assert.are.equal(1, stomp.state(broker, "/queue:c").depth)
  end)

  for _, mode in ipairs { "auto", "client" } do
    it("answers a call with what is sent to its reply-to, in the mode " .. mode, function()
      local caller <close> = broker:connect()
      subscribe("/queue/work", { ack = mode })
      caller:send("POST /v1/call/desk/ask", '{"width":8}')
      local message = session:message()
      assert.are.same({ "resize", '{"width":8}' }, { message.headers.name, message.body })
      session:ask("SEND", { destination = message.headers["reply-to"] }, '{"width": 4}')
      if mode == "client" then session:ask("ACK", { id = message.headers.ack }) end
      assert.are.same({ width = 4 }, caller:read().value)
      await_depth("/queue:work", 0)
    end)
  end

  it("answers a call only when the reply's transaction commits", function()
    local caller <close> = broker:connect()
    subscribe("/queue/work", { ack = "client-individual" })
    caller:send("POST /v1/call/desk/ask")
    local headers = session:message().headers
    for reply, ending in ipairs { "ABORT", "COMMIT" } do
      session:send("BEGIN", { transaction = "t" })
      session:send("SEND", { transaction = "t", destination = headers["reply-to"] }, tostring(reply))
      session:send("ACK", { transaction = "t", id = headers.ack })
      session:ask(ending, { transaction = "t" })
    end
    assert.are.equal(2, caller:read().value)
  end)

  for _, order in ipairs { { "ACK", "SEND" }, { "SEND", "ACK" } } do
    it("answers a call with " .. table.concat(order, " and then ") .. " in one transaction", function()
      local caller <close> = broker:connect()
      subscribe("/queue/work", { ack = "client-individual" })
      caller:send("POST /v1/call/desk/ask")
      local headers = session:message().headers
      local frames = {
        ACK = function() session:ask("ACK", { transaction = "t", id = headers.ack }) end,
        SEND = function(body) session:ask("SEND", { transaction = "t", destination = headers["reply-to"] }, body) end,
      }
      for reply, ending in ipairs { "ABORT", "COMMIT" } do
        session:send("BEGIN", { transaction = "t" })
        for _, command in ipairs(order) do frames[command](tostring(reply)) end
        session:ask(ending, { transaction = "t" })
      end
      assert.are.equal(2, caller:read().value)
      await_depth("/queue:work", 0)
    end)
  end

  it("lets nothing overtake a message whose consumer has said NACK and connected again", function()
    client:start("/queue:a", { backoff = "300ms" })
    put("/queue/a", "1", "2")
    local first = stomp.connect(broker)
    subscribe("/queue/a", { ack = "client-individual", ["prefetch-count"] = "1" }, first)
    first:send("NACK", { id = first:message().headers.ack })
    first:send("DISCONNECT", {})
    server.eventually(function() return stomp.state(broker, "/queue:a").consumers == 0 end)
    first:close()
    subscribe("/queue/a", { ack = "client-individual", ["prefetch-count"] = "1" })
    assert.are.equal("1", session:message().body)
  end)

  it("lets a process reply to a temporary queue, which needs no SUBSCRIBE", function()
    client:call("/desk", "listen", "/queue:in")
    session:send("SEND", { destination = "/queue/in", name = "double", ["reply-to"] = "/temp-queue/r" }, "21")
    local reply = session:message()
    assert.are.same({ "42", "/temp-queue/r" }, { reply.body, reply.headers.subscription })
  end)

  it("ends a connection's own queues with it, and drops a late reply", function()
    local asker = stomp.connect(broker)
    subscribe("/topic/t", { ack = "client" }, asker)
    put("/topic/t", "left")
    asker:ask("SEND", { destination = "/queue/a", ["reply-to"] = "/temp-queue/r" }, "?")
    assert.are.equal(3, #queues_under())
    asker:close()
    server.eventually(function() return #queues_under() == 1 end)
    subscribe("/queue/a")
    local late = session:message().headers["reply-to"]
    put(late, "!")
    session:send("BEGIN", { transaction = "t" })
    session:send("SEND", { transaction = "t", destination = late }, "!")
    session:ask("COMMIT", { transaction = "t" })
    await_depth("/queue:dead", 1)
    assert.are.same({ "/queue:a", "/queue:dead" }, queues_under())
  end)

  it("ends them with a crash too", function()
    subscribe("/topic/t", { ack = "client" })
    subscribe("/temp-queue/r", { ack = "client" })
    put("/topic/t", "left")
    put("/temp-queue/r", "left")
    broker:restart()
    client = broker:client()
    server.eventually(function() return #queues_under() == 0 end)
    assert.are.equal(0, #client:list("/", { process = "queue", status = "live" }))
  end)

  it("keeps a durable subscription through a dropped connection, a crash and idleness", function()
    local function resume()
      session = stomp.connect(broker, { ["client-id"] = "ada" })
      subscribe("/topic/prices", { ack = "client", ["activemq.subscriptionName"] = "all" })
    end
    resume()
    client:configure("/topic:prices", { keep_idle = "50ms" })
    client:configure("/topic:prices/queue:ada.all", { keep_idle = "50ms" })
    put("/topic/prices", "1")
    session:message()
    session:close()
    session = stomp.connect(broker)
    put("/topic/prices", "2", "3")
    broker:restart()
    client = broker:client()
    client:send("/topic:idle", "tick") -- Its end shows that as much time has passed.
    client:configure("/topic:idle", { keep_idle = "200ms" })
    server.eventually(function() return #client:queues("/topic:idle") == 0 end)
    resume()
    assert.are.same({ "1", "2", "3" }, session:bodies(3))
    assert.are.same({ "/topic:prices/queue:ada.all" }, queues_under("/topic:prices"))
  end)

  it("gives a durable subscription a new selector, and removes it only when told to", function()
    local function name() return { id = "s", ["durable-subscription-name"] = "eu" } end
    for _, region in ipairs { "EU", "US" } do
      local headers = name()
      headers.selector = ("region = '%s'"):format(region)
      subscribe("/topic/t", headers)
      session:ask("UNSUBSCRIBE", { id = "s" })
    end
    subscribe("/topic/t", name())
    for _, region in ipairs { "EU", "US" } do
      session:ask("SEND", { destination = "/topic/t", region = region }, region)
    end
    assert.are.same({ "US" }, session:bodies(1))
    session:ask("UNSUBSCRIBE", name())
    assert.are.same({}, queues_under("/topic:t"))
  end)

  it("tells its clients when it stops", function()
    subscribe("/temp-queue/r")
    broker:signal()
    assert.are.equal("unavailable", session:failure())
    assert.are.equal(0, (broker.job:wait()))
  end)
end)
