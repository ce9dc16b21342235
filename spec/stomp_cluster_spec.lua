-- STOMP on real nodes.
local cluster = require "spec.support.cluster"
local placement = require "spec.support.placement"
local postgresql = require "spec.support.postgresql"
local servers = require "spec.support.server"
local shell = require "spec.support.shell"
local stomp = require "spec.support.stomp"

local OPTIONS = { "--stomp", "127.0.0.1:0" }

local function subscribe(node, destination, headers)
  local session = stomp.connect(node)
  headers = headers or {}
  headers.id, headers.destination = "s", destination
  session:ask("SUBSCRIBE", headers)
  return session
end

local function put(session, destination, ...)
  for _, body in ipairs { ... } do session:ask("SEND", { destination = destination }, body) end
end

describe("STOMP on three nodes #cluster #threads", function()
  local nodes
  lazy_setup(function() nodes = cluster.start(3, OPTIONS) end)
  lazy_teardown(function() local _ <close> = nodes end)

  it("tells apart the first subscribers of two nodes, each with its prefetch", function()
    local jobs = placement.path(nodes[3], "queue")
    local first <close> = subscribe(nodes[1], jobs, { ack = "client", prefetch = 2 })
    stomp.state(nodes[1], jobs) -- Behind its takes.
    local second <close> = subscribe(nodes[2], jobs, { ack = "client", prefetch = 1 })
    stomp.state(nodes[2], jobs)
    local producer <close> = stomp.connect(nodes[3])
    put(producer, jobs, "1", "2", "3", "4")
    assert.are.same({ { "1", "3" }, { "2" } }, { first:bodies(2), second:bodies(1) })
    local state = stomp.state(nodes[1], jobs)
    assert.are.same({ 2, 3, 1 }, { state.consumers, state.unfinished, state.waiting })
    second:ask("DISCONNECT", {})
    state = stomp.state(nodes[1], jobs)
    assert.are.same({ 1, 2 }, { state.consumers, state.waiting })
  end)

  it("answers at the temporary queues of another node's connection, also from a transaction", function()
    local service = placement.path(nodes[3], "queue")
    local worker <close> = subscribe(nodes[2], service, { ack = "client-individual" })
    local asker <close> = stomp.connect(nodes[1])
    for i = 1, 12 do
      asker:send("SEND", { destination = service, ["reply-to"] = "/temp-queue/" .. i }, "ping")
      local asked, tx = worker:message().headers, i % 2 == 0 and "t"
      if tx then worker:send("BEGIN", { transaction = tx }) end
      worker:send("SEND", { destination = asked["reply-to"], transaction = tx }, "pong " .. i)
      worker:send("ACK", { id = asked.ack, transaction = tx })
      if tx then worker:send("COMMIT", { transaction = tx }) end
      assert.are.equal("pong " .. i, asker:message().body)
    end
  end)

  it("publishes to the connections of the producer's node, under the locality 'only'", function()
    local topic = placement.path(nodes[3], "topic")
    nodes[1]:ask("POST /v1/start" .. topic, '{"locality": "only"}')
    local first <close> = subscribe(nodes[1], topic)
    local second <close> = subscribe(nodes[2], topic)
    for i, session in ipairs { first, second, second, first } do put(session, topic, tostring(i)) end
    assert.are.same({ { "1", "4" }, { "2", "3" } }, { first:bodies(2), second:bodies(2) })
  end)

  it("sends a published message once to a node with 1,000 subscriptions #slow", function()
    local topic, sessions, body = placement.path(nodes[1], "topic"), {}, ("x"):rep(2000)
    for i = 1, 100 do
      sessions[i] = stomp.connect(nodes[2])
      for id = 1, 10 do
        local selector = id % 2 == 0 and "n > 0" or nil
        sessions[i]:send("SUBSCRIBE", { id = id, destination = topic, selector = selector, ack = "client" })
      end
    end
    for _, session in ipairs(sessions) do session:ask("BEGIN", { transaction = "after all" }) end
    stomp.state(nodes[2], topic) -- Behind their takes.
    local publisher <close> = stomp.connect(nodes[1])
    local count, bytes = placement.exports(nodes[1], 1000, function()
      publisher:ask("SEND", { destination = topic, n = 1 }, body)
      for _, session in ipairs(sessions) do
        for _, got in ipairs(session:bodies(10)) do assert(got == body) end
      end
    end)
    assert.are.equal(1, count)
    assert.is_true(bytes < 1000 * 200, bytes)
    for _, session in ipairs(sessions) do session:close() end
  end)

  it("sends each of a stream once for subscribers that are out of step, and again for one far behind", function()
    local topic, sessions = placement.path(nodes[1], "topic"), {}
    for i = 1, 5 do sessions[i] = subscribe(nodes[2], topic, { ack = "client-individual", prefetch = i }) end
    local publisher <close> = stomp.connect(nodes[1])
    local function stream(readers, count, size)
      for n = 1, count do publisher:send("SEND", { destination = topic }, ("x"):rep(size) .. n) end
      for i = 1, readers do
        for n = 1, count do
          local frame = sessions[i]:message()
          assert(frame.body == ("x"):rep(size) .. n)
          sessions[i]:send("ACK", { id = frame.headers.ack })
        end
      end
    end
    assert.are.equal(20, (placement.exports(nodes[1], 20, function() stream(5, 20, 10) end)))
    for i = 3, 5 do sessions[i]:ask("DISCONNECT", {}) end
    assert.is_true(placement.exports(nodes[1], 8, function() stream(2, 8, 1000000) end) > 8)
    for _, session in ipairs(sessions) do session:close() end
  end)
end)

for how, finish in pairs(placement.ENDS) do
  describe(("STOMP, when a node %s #cluster #slow"):format(how), function()
    it("goes on with the subscriptions and transactions of the other nodes' connections", function()
      local nodes <close> = cluster.start(3, OPTIONS)
      local jobs, topic = placement.path(nodes[3], "queue"), placement.path(nodes[3], "topic")
      local fleeting = placement.path(nodes[3], "queue")
      local chatter = placement.path(nodes[3], "topic")
      for _, path in ipairs { fleeting, chatter } do nodes[1]:ask("POST /v1/start" .. path, '{"durable": false}') end
      nodes[1]:ask("POST /v1/start" .. jobs, '{"max_active": 1}')
      local producer <close> = stomp.connect(nodes[2])
      local worker <close> = subscribe(nodes[1], jobs, { ack = "client-individual", prefetch = 2 })
      local backup <close> = subscribe(nodes[2], jobs)
      local listener <close> = subscribe(nodes[1], topic)
      local bereft <close> = subscribe(nodes[1], fleeting)
      local deafened <close> = subscribe(nodes[1], chatter)
      put(producer, chatter, "heard")
      assert.are.equal("heard", deafened:message().body)
      for _, path in ipairs { fleeting, chatter } do stomp.state(nodes[1], path) end -- Behind their takes.
      put(producer, jobs, "1", "2", "3")
      local held = { worker:message(), worker:message() }
      local expected = {}
      for i = 1, 12 do -- Some of each are on every node.
        expected[i] = tostring(i)
        producer:ask("BEGIN", { transaction = i })
        producer:ask("SEND", { destination = topic, transaction = i }, expected[i])
        listener:ask("SUBSCRIBE", { id = i, destination = "/temp-queue/" .. i })
      end

      finish(nodes[3], "node3")
      worker:ask("ACK", { id = held[1].headers.ack })
      local third = worker:message()
      assert.are.same({ "3", "1" }, { third.body, third.headers.attempt })
      worker:ask("DISCONNECT", {})
      assert.are.same({ "2", "3" }, backup:bodies(2))
      for i = 1, 12 do producer:ask("COMMIT", { transaction = i }) end
      assert.are.same(expected, listener:bodies(12))
      for i = 1, 12 do
        put(listener, "/temp-queue/" .. i, expected[i])
        assert.are.equal(expected[i], listener:message().body)
      end
      assert.are.same({ "ended", "ended" }, { (bereft:failure()), (deafened:failure()) })
    end)

    if how ~= "is drained" then
      it("ends all that its own connections had", function()
        local nodes <close> = cluster.start(2, OPTIONS)
        local topic, queues = placement.path(nodes[1], "topic"), {}
        local doomed <close> = subscribe(nodes[2], topic)
        doomed:ask("SUBSCRIBE", { id = "kept", destination = topic, durable = "true" })
        for i = 1, 8 do
          queues[i] = placement.path(nodes[i % 2 + 1], "queue")
          doomed:ask("SUBSCRIBE", { id = i, destination = queues[i], ack = "client", prefetch = 2 })
          put(doomed, queues[i], "1", "2")
          put(doomed, "/temp-queue/" .. i, "unread")
          doomed:ask("BEGIN", { transaction = i })
          doomed:ask("SEND", { destination = queues[i], transaction = i }, "never")
          doomed:ask("ACK", { id = doomed:message().headers.ack, transaction = i })
          doomed:message()
        end

        finish(nodes[2], "node2")
        servers.eventually(function() return #nodes[1]:ask("GET /v1/list?status=live") == #queues + 2 end)
        for _, queue in ipairs(queues) do
          placement.await(nodes[1], queue, "waiting", 2)
          assert.are.same({ 2, 0 }, { stomp.state(nodes[1], queue).depth, stomp.state(nodes[1], queue).consumers })
        end
        nodes[1]:ask("POST /v1/send" .. topic .. "/news", "1")
        local back <close> = stomp.connect(nodes[1])
        back:ask("SUBSCRIBE", { id = "kept", destination = topic, durable = "true" })
        assert.are.equal("1", back:message().body)
      end)
    end
  end)
end

describe("a STOMP client #cluster #slow", function()
  it("gets each of a stream once and in order, while nodes join, stop and are killed", function()
    local nodes <close> = cluster.start(1, OPTIONS)
    local producer <close> = stomp.connect(nodes[1])
    local consumer <close> = stomp.connect(nodes[1])
    local sent, got = 0, {}
    for i = 0, 11 do
      local destination = (i % 2 == 0 and "/queue/" or "/topic/") .. i
      consumer:ask("SUBSCRIBE", { id = i, destination = destination, ack = "client-individual", prefetch = 20 })
      got[i] = i
    end
    local function stream(change)
      for _ = 1, 1200 do
        producer:send("SEND", { destination = (sent % 2 == 0 and "/queue/" or "/topic/") .. sent % 12 }, tostring(sent))
        sent = sent + 1
      end
      for i = 1, 1200 do
        if i == 100 then change() end
        local frame = consumer:message()
        local id = tonumber(frame.headers.subscription) --[[@as integer]]
        assert.are.same({ tostring(got[id]), "1" }, { frame.body, frame.headers.attempt })
        got[id] = got[id] + 12
        consumer:send("ACK", { id = frame.headers.ack })
      end
    end
    for _ = 1, 2 do stream(function() nodes:add() end) end
    nodes:settle(3)
    stream(function() nodes[2]:signal() end)
    assert.are.equal(0, (nodes[2].job:wait()))
    stream(function() nodes[3].job:kill() end)
    consumer:ask("BEGIN", { transaction = "after all" })
    for _, queue in ipairs(nodes[1]:ask("GET /v1/queues")) do assert.are.equal(0, queue.depth or 0, queue.path) end
  end)

  it("such as python3-stomp moves to another node when its own is killed, and gets what it held", function()
    local nodes <close> = cluster.start(2, OPTIONS)
    local jobs = placement.path(nodes[2], "queue")
    for n = 1, 3 do nodes[1]:ask("POST /v1/send" .. jobs .. "/job", tostring(n)) end
    local worker <close> = shell.start { "env", "TOKEN=" .. nodes[1].token, stomp.PYTHON,
      "spec/fixtures/stomp_failover.py", jobs, stomp.address(nodes[2]), stomp.address(nodes[1]) }
    assert.are.same({ "1@1", "2@1" }, { worker:line(), worker:line() })
    nodes[2].job:kill()
    assert.are.same({ "2@2", "3@1" }, { worker:line(), worker:line() })
    placement.await(nodes[1], jobs, "depth", 0)
  end)

  it("waits while the database is away, and what it leaves meanwhile goes back", function()
    local pg <close> = postgresql.start()
    local nodes <close> = cluster.start(1, OPTIONS, pg:url("one"))
    local leaver <close> = subscribe(nodes[1], "/queue/jobs", { ack = "client", prefetch = 9 })
    put(leaver, "/queue/jobs", "1")
    leaver:message()
    local stayer <close> = subscribe(nodes[1], "/queue/jobs")
    pg:kill()
    servers.eventually(function() return nodes[1]:request("POST /v1/call/no/x?timeout=10ms").code == "unavailable" end)
    leaver:close()
    stayer:send("SEND", { destination = "/queue/jobs" }, "2")
    pg:start()
    local bodies = stayer:bodies(2)
    table.sort(bodies)
    assert.are.same({ "1", "2" }, bodies)
  end)
end)
