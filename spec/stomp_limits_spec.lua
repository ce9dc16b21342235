-- What STOMP refuses, and clients that are slow or silent.
local program = require "spec.support.program"
local server = require "spec.support.server"
local stomp = require "spec.support.stomp"

local format = stomp.format

local function subscription(destination, headers)
  headers = headers or {}
  headers.id, headers.destination = 1, destination
  return format("SUBSCRIBE", headers)
end

describe("STOMP", function()
  local broker, client
  lazy_setup(function()
    broker = stomp.serve { config = 'limits = { message_bytes = "1MiB" }' }
    client = broker:client()
  end)
  lazy_teardown(function() local _ <close> = broker end)

  local function refusal(bytes, passcode)
    local session = stomp.connect(broker, { passcode = passcode })
    session:write(bytes)
    return session:failure()
  end

  local many = {}
  for i = 1, 200 do many["h" .. i] = i end
  local A, BEGIN = "/queue/a", format("BEGIN", { transaction = "t" })

  for _, case in ipairs {
    { "bad_value", "no command", "GET / HTTP/1.1\r\nHost: x\r\n\r\n\0" },
    { "bad_value", "only once", format("CONNECT") },
    { "bad_value", "NAME:VALUE", "SEND\nno colon\n\n\0" },
    { "bad_value", "blank line", "SEND\ndestination:/queue/a\0" },
    { "bad_value", "escape", "SEND\ndestination:/queue/a\nk:\\t\n\n\0" },
    { "bad_value", "content-length", "SEND\ncontent-length:-1\n\n\0" },
    { "bad_value", "does not end", "SEND\ndestination:/queue/a\ncontent-length:1\n\nab\0" },
    { "bad_value", "only SEND has a body", format("BEGIN", { transaction = "t" }, "x") },
    { "limit", "over 1048576 bytes", "SEND\ncontent-length:1048577\n\n" },
    { "limit", "body is over", "SEND\n\n" .. ("x"):rep(3 << 20) },
    { "limit", "headers are over", "SEND\nk:" .. ("x"):rep(70000) },
    { "limit", "128 headers", format("SEND", many) },
    { "bad_value", "destination is missing", format("SEND") },
    { "bad_value", '"/queue/" is no destination', format("SEND", { destination = "/queue/" }) },
    { "bad_value", "is no destination", format("SEND", { destination = "/order\\c1" }) },
    { "not_found", "/queue:~a", format("SEND", { destination = "/queue/~a" }) },
    { "refused", "outside clients", format("SEND", { destination = A, name = "_inner" }) },
    { "bad_value", "expiration", format("SEND", { destination = A, expiration = "soon" }) },
    { "bad_value", "id is missing", format("SUBSCRIBE", { destination = A }) },
    { "bad_value", "client-individual", subscription(A, { ack = "later" }) },
    { "bad_value", "prefetch-count", subscription(A, { ["prefetch-count"] = "many" }) },
    { "bad_value", "bad selector", subscription("/topic/t", { durable = "true", selector = "price >" }) },
    { "exists", "in use", subscription(A):rep(2) },
    { "refused", "browser", subscription(A, { browser = "true" }) },
    { "refused", "only for replies", subscription("/reply-queue/" .. ("0"):rep(32) .. ".theirs") },
    { "refused", "auto-delete", subscription("/topic/t", { durable = "true", ["auto-delete"] = "true" }) },
    { "refused", "only a topic", subscription(A, { ["activemq.subscriptionName"] = "x" }) },
    { "refused", "cannot be durable", subscription("/temp-queue/t", { durable = "true" }) },
    { "bad_value", "true or false", subscription("/topic/t", { durable = "yes" }) },
    { "not_found", "no subscription", format("UNSUBSCRIBE", { id = 1 }) },
    { "not_found", "no message", format("ACK", { id = "1-1" }) },
    { "not_found", "no message", format("NACK", { id = "nonsense" }) },
    { "not_found", "no transaction", format("COMMIT", { transaction = "t" }) },
    { "not_found", "no transaction", format("SEND", { destination = A, transaction = "t" }) },
    { "exists", "open already", BEGIN:rep(2) },
  } do
    it(("answers %s, %q, and hangs up"):format(case[1], case[2]), function()
      local code, frame = refusal(case[3])
      assert.are.equal(case[1], code)
      assert.matches(case[2], frame.body, 1, true)
      assert.are.same({ nil, 0 }, { client:queues("/topic:t")[1], stomp.state(broker, "/queue:a").depth or 0 })
    end)
  end

  it("gives the receipts before a refused frame, names that frame, and loses nothing", function()
    client:start("/queue:small", { max_messages = 1, when_full = "refuse" })
    local session = stomp.connect(broker)
    for i = 1, 2 do session:send("SEND", { destination = "/queue/small", receipt = i }, "x") end
    assert.are.equal("1", session:read().headers["receipt-id"])
    local code, frame = session:failure()
    assert.are.same({ "full", "2" }, { code, frame.headers["receipt-id"] })
    assert.are.equal(1, stomp.state(broker, "/queue:small").depth)
  end)

  it("wants a CONNECT first, with a token and a version that it has", function()
    for bytes, code in pairs {
      [format("SEND", { destination = A })] = "bad_value",
      [format("CONNECT")] = "refused",
      [format("CONNECT", { passcode = "wrong" })] = "refused",
      [format("CONNECT", { passcode = broker.token, ["accept-version"] = "2.0" })] = "bad_value",
      [format("CONNECT", { passcode = broker.token, ["heart-beat"] = "often" })] = "bad_value",
      ["CONNECT\n\n" .. ("x"):rep(20000)] = "limit",
    } do
      local session = stomp.dial(broker)
      session:write(bytes)
      assert.are.equal(code, session:failure(), bytes:sub(1, 80))
    end
  end)

  it("holds a token to its role and its prefix", function()
    local reader = client:token({ role = "read" }).token
    local narrow = client:token({ role = "message", path = "/queue:mine" }).token
    for _, bytes in ipairs {
      format("SEND", { destination = "/queue/mine2" }),
      format("SEND", { destination = "/reply/1-1-1-/queue\\ctheirs" }),
      format("SEND", { destination = "/reply-queue/theirs" }),
      subscription("/queue/theirs"),
      subscription("/topic/mine"),
      format("UNSUBSCRIBE", { id = 1, destination = "/topic/t", durable = "true" }),
    } do
      assert.are.equal("refused", refusal(bytes, narrow), bytes)
    end
    for _, bytes in ipairs { format("SEND", { destination = "/queue/mine" }), subscription("/queue/mine"), BEGIN } do
      assert.are.equal("refused", refusal(bytes, reader), bytes)
    end
    local session <close> = stomp.connect(broker, { passcode = narrow })
    session:write(subscription("/queue/mine") .. format("SEND", { destination = "/queue/mine" }, "ours"))
    assert.are.same({ "ours" }, session:bodies(1))
  end)

  it("ends a connection whose token is revoked, although it says nothing", function()
    local made = client:token { role = "message" }
    local session = stomp.connect(broker, { passcode = made.token })
    client:token("revoke", made.id)
    assert.are.equal("refused", session:failure())
  end)

  it("sends heart-beats, and gives a silent consumer's messages to another", function()
    local silent = stomp.connect(broker, { ["heart-beat"] = "1,1" })
    assert.are.equal("100,100", silent.connected.headers["heart-beat"])
    assert.are.equal("\n\n", silent.socket:receive(2))
    silent:write(subscription("/queue/beat", { ack = "client" }))
    silent:send("SEND", { destination = "/queue/beat" }, "x")
    silent:message()
    local other <close> = stomp.connect(broker)
    other:write(subscription("/queue/beat"))
    assert.are.same({ "x" }, other:bodies(1))
    assert.are.equal("timeout", silent:failure())
  end)

  it("finishes nothing that it could not write to a consumer that vanishes", function()
    local stalled = stomp.connect(broker)
    local other <close> = stomp.connect(broker)
    for i = 1, 40 do other:ask("SEND", { destination = "/queue/big", n = i }, ("x"):rep(1000000)) end
    stalled:ask("SUBSCRIBE", { id = 1, destination = "/queue/big" })
    local state = server.eventually(function()
      local before, after = stomp.state(broker, "/queue:big"), stomp.state(broker, "/queue:big")
      return before.unfinished > 1 and before.finished == after.finished and after
    end)
    assert.is_true(state.unfinished < 8, state.unfinished)
    stalled:close()
    state = server.eventually(function()
      state = stomp.state(broker, "/queue:big")
      return state.consumers == 0 and state
    end)
    assert.is_true(state.finished < 20, state.finished) -- What the sockets' buffers took.
    other:write(subscription("/queue/big"))
    for i = state.finished + 1, 40 do assert.are.equal(tostring(i), other:message().headers.n) end
  end)

  it("slows a producer to a full queue, and nobody else", function()
    client:start("/queue:narrow", { max_messages = 10 })
    local producer <close> = stomp.connect(broker)
    local other <close> = stomp.connect(broker)
    local frame = format("SEND", { destination = "/queue/narrow" }, ("x"):rep(100000))
    producer.socket:settimeout(1)
    local count = 0
    while count < 1000 and producer.socket:send(frame) do count = count + 1 end
    assert.is_true(count < 1000)
    other:write(subscription("/queue/narrow"))
    assert.are.equal(count, #other:bodies(count))
  end)
end)

describe("a STOMP server", function()
  it("keeps a stalled subscriber's backlog on disk, and serves the others meanwhile #slow", function()
    local broker <close> = stomp.serve()
    local stalled <close> = stomp.connect(broker)
    local lively <close> = stomp.connect(broker)
    for _, session in ipairs { stalled, lively } do session:ask("SUBSCRIBE", { id = 1, destination = "/topic/t" }) end
    local count, filler = 4000, ("x"):rep(100000)
    for i = 1, count do
      lively:send("SEND", { destination = "/topic/t", n = i }, filler)
      if i > 20 then assert(lively:message().headers.n == tostring(i - 20)) end
    end
    assert.is_true(broker:measure("RssAnon") < count * #filler / 1024 / 2, broker:measure("RssAnon"))
    for i = 1, count do assert(stalled:message().headers.n == tostring(i)) end
  end)

  it("makes room for a client by dropping a stranger, and else answers full", function()
    local broker <close> = stomp.serve { config = 'connections = 8 client_timeout = "1s"' }
    local sessions, stranger = {}, stomp.dial(broker)
    for i = 1, 8 do sessions[i] = stomp.connect(broker) end
    assert.is_nil(stranger:read())
    assert.are.equal("full", stomp.dial(broker):failure())
    for _, session in ipairs(sessions) do session:close() end
    server.eventually(function() return stomp.dial(broker):failure() == "timeout" end)
  end)

  it("takes its address from the config file, and only loopback without --plaintext", function()
    local broker <close> = server.start { config = 'stomp = "127.0.0.1:0"' }
    stomp.connect(broker):close()
    for address, cause in pairs { ["0.0.0.0:0"] = "stomp: .*plaintext", [stomp.address(broker)] = "already in use" } do
      local data = broker.folder.path .. "/other"
      assert.matches(cause, program.run({ "serve", "--data", data, "--listen", "127.0.0.1:0", "--stomp", address }).err)
    end
  end)
end)
