-- Queues, topics and transactions on real nodes, over HTTP.
local cluster = require "spec.support.cluster"
local code_of = require "spec.support.code_of"
local consumers = require "spec.support.consumers"
local placement = require "spec.support.placement"
local servers = require "spec.support.server"

local payloads = consumers.payloads
local PROGRAM = { source = 'local stemma = require "stemma"\n' .. consumers.SCRIPT .. [[
  local crowd = stemma.process("crowd")
  function crowd:run(input)
    for _ = 1, input.size do self:spawn("worker", input) end
    self:wait(function() return false end)
  end
  local producer = stemma.process("producer", { on_demand = true })
  function producer.on:put(job) self:send(job.path, "job", job.n) end
  function producer.on:ask(job) return self:call(job.path, "job", job.n) end
]] }

local function await_done(client, worker, text)
  servers.eventually(function() return client:query(worker, "done") == text end)
end

describe("queues on three nodes #cluster #threads", function()
  local nodes, a, b, c
  lazy_setup(function()
    nodes = cluster.start(3, PROGRAM)
    a, b, c = nodes[1]:client(), nodes[2]:client(), nodes[3]:client()
  end)
  lazy_teardown(function()
    for _, client in ipairs { a, b, c } do client:close() end
    local _ <close> = nodes
  end)

  it("take, acknowledge, peek and purge through any node, with any node's receipts", function()
    local jobs = placement.path(nodes[3], "queue")
    a:start(jobs, { backoff = "1ms" })
    local first <close> = placement.waiting(nodes[1], jobs, "POST /v1/take" .. jobs .. "?wait=20s")
    local second <close> = placement.waiting(nodes[2], jobs, "POST /v1/take" .. jobs .. "?wait=20s")
    local caller <close> = nodes[2]:connect()
    caller:send("POST /v1/call" .. jobs .. "/job", "1")
    local asked = first:read().value[1]
    c:send(jobs, "job", 2)
    a:nack(second:read().value[1].receipt)
    b:ack(asked.receipt, "answered")
    assert.are.equal("answered", caller:read().value)
    assert.are.equal("not_found", code_of(c.ack, c, asked.receipt))
    b:send(jobs, "job", 3)
    assert.are.same({ 2, 3 }, payloads(a:peek(jobs)))
    assert.are.equal(2, b:purge(jobs))
    assert.are.same({}, a:take(jobs, { wait = "10ms" }))
  end)

  it("commit, abort and prepare with the client, the queue and the transaction each on a node", function()
    local from, to = placement.path(nodes[3], "queue"), placement.path(nodes[1], "queue")
    for _, ending in ipairs { "abort", "commit", "prepare" } do
      local tx = placement.transaction(nodes[2], nodes[1])
      local take <close> = placement.waiting(nodes[1], from, ("POST /v1/take%s?wait=20s&tx=%s"):format(from, tx))
      b:send(from, "job", ending)
      c:ack(take:read().value[1].receipt, nil, { tx = tx })
      a:send(to, "job", ending, { tx = tx })
      assert.are.same({}, b:peek(to))
      if ending == "prepare" then
        a:prepare(tx, { xid = "x" })
        assert.are.same({ "x" }, c:recover())
        b:commit(nil, { xid = "x" })
        assert.are.same({}, a:recover())
      else
        c[ending](c, tx)
      end
      local aborts = ending == "abort"
      assert.are.same({ aborts and 1 or 0, aborts and 0 or 1 }, { a:purge(from), a:purge(to) }, ending)
      assert.are.equal(0, a:inspect(from).state.depth)
    end
  end)

  it("send a published message once to a node with 1,000 subscribers", function()
    local topic, crowd = placement.path(nodes[1], "topic"), placement.path(nodes[2], "crowd")
    a:start(crowd, { size = 1000, path = topic })
    placement.await(nodes[1], topic, "consumers", 1000)
    local count, bytes = placement.exports(nodes[1], 1000, function()
      local steps = b:statistics().steps
      a:send(topic, "job", { n = 1, ballast = ("x"):rep(2000) })
      servers.eventually(function() return b:statistics().steps >= steps + 1000 end)
    end)
    assert.are.equal(1, count)
    assert.is_true(bytes < 1000 * 200, bytes)
    a:terminate(crowd)
  end)

  it("keep a message for its producer's node, under the locality 'only'", function()
    local jobs = placement.path(nodes[3], "queue")
    a:start(jobs, { locality = "only" })
    a:send(jobs, "job", "a1")
    b:send(jobs, "job", "b1", { idempotency_key = "b1" })
    c:call(placement.path(nodes[1], "producer"), "put", { path = jobs, n = "a2" })
    local tx = placement.transaction(nodes[3], nodes[3])
    b:send(jobs, "job", "b2", { tx = tx })
    c:commit(tx)
    assert.are.same({}, c:take(jobs))
    local worker = c:start(placement.path(nodes[2], "worker"), { path = jobs })
    await_done(c, worker, "b1@1 b2@1")
    assert.are.same({ "a1", "a2" }, payloads(a:take(jobs, { max = 9, lease = "1ms" })))
    placement.await(nodes[3], jobs, "waiting", 2)
    assert.are.same({}, c:take(jobs))
    c:configure(jobs, { locality = "any" })
    await_done(c, worker, "b1@1 b2@1 a1@2 a2@2")
  end)

  it("serve the producer's node first, and then any, under 'prefer'", function()
    local jobs = placement.path(nodes[3], "queue")
    a:start(jobs, { locality = "prefer" })
    local near, far = placement.path(nodes[1], "worker"), placement.path(nodes[2], "worker")
    for _, worker in ipairs { far, near } do a:start(worker, { path = jobs }) end
    placement.await(nodes[1], jobs, "consumers", 2)
    for n = 1, 3 do a:call(jobs, "job", n) end
    for n = 4, 5 do b:call(jobs, "job", n) end
    assert.are.same({ "1@1 2@1 3@1", "4@1 5@1" }, { a:query(near, "done"), a:query(far, "done") })
    a:send(jobs, "job", { n = 6, sleep = 600 })
    a:call(jobs, "job", 7)
    assert.are.equal("4@1 5@1 7@1", a:query(far, "done"))
  end)

  it("publish to the producer's node and to durable subscriptions, under 'only'", function()
    local topic = placement.path(nodes[3], "topic")
    a:start(topic, { locality = "only" })
    a:start(topic .. "/queue:audit")
    local first, second = placement.path(nodes[1], "worker"), placement.path(nodes[2], "worker")
    for _, worker in ipairs { first, second } do a:start(worker, { path = topic }) end
    placement.await(nodes[1], topic, "consumers", 3)
    for n, client in ipairs { a, b, c, b, a } do client:send(topic, "job", n) end
    await_done(a, first, "1@1 5@1")
    await_done(a, second, "2@1 4@1")
    assert.are.same({ 1, 2, 3, 4, 5 }, payloads(a:peek(topic .. "/queue:audit")))
  end)
end)

for how, finish in pairs(placement.ENDS) do
  describe(("when the node of queues and transactions %s #cluster #slow"):format(how), function()
    it("the other nodes' clients go on", function()
      local nodes <close> = cluster.start(3, PROGRAM)
      local a <close> = nodes[1]:client()
      local b <close> = nodes[2]:client()
      local function doomed() return placement.path(nodes[3], "queue") end
      local idle, joined, held, served, long = doomed(), doomed(), doomed(), doomed(), doomed()
      local take <close> = placement.waiting(nodes[1], idle, "POST /v1/take" .. idle .. "?wait=1m")
      local tx = placement.transaction(nodes[3], nodes[3])
      b:send(held, "job", "from the transaction", { tx = tx })
      local in_tx <close> = placement.waiting(nodes[2], joined, ("POST /v1/take%s?wait=1m&tx=%s"):format(joined, tx))
      local caller <close> = nodes[1]:connect()
      caller:send("POST /v1/call" .. held .. "/job", "1")
      local receipt = b:take(held, { wait = "20s", lease = "1m" })[1].receipt
      local worker = a:start(placement.path(nodes[1], "worker"), { path = served })
      assert.are.equal(1, b:call(served, "job", 1))
      for n = 1, 3 do a:send(long, "job", ("%d"):format(n):rep(200000)) end
      local prepared = placement.transaction(nodes[3], nodes[1])
      a:send(served, "job", 3, { tx = prepared })
      a:prepare(prepared, { xid = "x" })

      finish(nodes[3], "node3")
      b:send(idle, "job", "awaited")
      assert.are.same({ "awaited" }, payloads(take:read().value))
      a:send(joined, "job", "joined")
      assert.are.same({ "joined" }, payloads(in_tx:read().value))
      a:commit(tx)
      a:ack(receipt, "answered")
      assert.are.equal("answered", caller:read().value)
      assert.are.same({ "from the transaction" }, payloads(b:peek(held)))
      assert.are.equal(0, b:inspect(joined).state.depth)
      assert.are.equal(2, b:call(served, "job", 2))
      b:commit(nil, { xid = "x" })
      await_done(a, worker, "1@1 2@1 3@1")
      assert.are.equal(3, #a:take(long, { max = 9 }))
    end)

    it("nobody waits for ever for a queue that was not durable", function()
      local nodes <close> = cluster.start(2, PROGRAM)
      local a <close> = nodes[1]:client()
      local function fleeting(process)
        return a:start(placement.path(nodes[2], process), { durable = false, max_message_bytes = 99 })
      end
      local idle, unserved, served, topic = fleeting "queue", fleeting "queue", fleeting "queue", fleeting "topic"
      local waits = {
        placement.waiting(nodes[1], idle, "POST /v1/take" .. idle .. "?wait=1m"),
        placement.waiting(nodes[1], unserved, "POST /v1/call" .. unserved .. "/job", "1"),
        placement.waiting(nodes[1], unserved, "POST /v1/call" .. placement.path(nodes[1], "producer") .. "/ask",
          ('{"path": "%s", "n": 1}'):format(unserved)),
      }
      placement.await(nodes[1], unserved, "depth", 2)
      local workers = {}
      for _, path in ipairs { served, topic } do
        workers[path] = a:start(placement.path(nodes[1], "worker"), { path = path })
        placement.await(nodes[1], path, "consumers", 1)
      end

      finish(nodes[2], "node2")
      for path, worker in pairs(workers) do
        a:send(path, "job", 1)
        await_done(a, worker, "1@1")
        local properties = a:inspect(path).state.properties
        assert.are.same({ false, 99 }, { properties.durable, properties.max_message_bytes })
      end
      for _, connection in ipairs(waits) do
        local _ <close> = connection
        assert.are.equal("ended", connection:read().code)
      end
    end)
  end)
end

describe("when a client's node is killed #cluster #slow", function()
  it("its takes end, and so does a transaction that may have lost an answer", function()
    local nodes <close> = cluster.start(2)
    local a <close> = nodes[1]:client()
    local b <close> = nodes[2]:client()
    local function safe() return placement.path(nodes[1], "queue") end
    local idle, jobs, near = safe(), safe(), safe()
    a:start(near, { locality = "only" })
    b:send(near, "job", "left behind")
    for n = 1, 2 do a:send(jobs, "job", n) end
    local keyed, unkeyed = placement.transaction(nodes[1], nodes[2]), placement.transaction(nodes[1], nodes[2])
    local request = { "POST /v1/take" .. jobs .. "?tx=" .. keyed, "", { ["Idempotency-Key"] = "k" } }
    local taken = nodes[2]:ask(table.unpack(request))
    nodes[2]:ask("POST /v1/take" .. jobs .. "?tx=" .. unkeyed)
    local _ <close> = placement.waiting(nodes[2], idle, "POST /v1/take" .. idle .. "?wait=1m")

    nodes[2].job:kill()
    assert.are.same({ "left behind" }, payloads(a:take(near, { wait = "20s" })))
    assert.are.same({ 2 }, payloads(a:take(jobs, { wait = "20s" })))
    assert.are.equal("not_found", code_of(a.commit, a, unkeyed))
    assert.are.same(taken, nodes[1]:ask(table.unpack(request)))
    a:commit(keyed)
    a:send(idle, "job", "for the living")
    assert.are.equal(1, a:take(idle)[1].attempt)
  end)
end)

describe("a rolling restart #cluster #slow", function()
  it("fails no request that is repeated with its key, nor a transaction that spans it", function()
    local nodes <close> = cluster.start(3)
    local count = 0
    local function keyed(line, body)
      count = count + 1
      return servers.eventually(function()
        local node = nodes[math.random(#nodes)]
        local reached, response = pcall(node.request, node, line, body or "", { ["Idempotency-Key"] = count })
        if not reached or response.code == "unavailable" then return nil end
        return assert(response.status == 200 and response, response.body)
      end).value
    end
    local spanning, sent, expected = keyed("POST /v1/begin?timeout=5m"), 0, {}
    local function relay()
      sent = sent + 1
      expected[sent] = sent
      keyed(("POST /v1/send/queue:in%d/n"):format(sent % 7), tostring(sent))
      local tx = keyed("POST /v1/begin")
      local taken = keyed(("POST /v1/take/queue:in%d?wait=20s&tx=%s"):format(sent % 7, tx))
      keyed("POST /v1/send/queue:out/n?tx=" .. tx, tostring(taken[1].payload))
      keyed("POST /v1/send/queue:late/n?tx=" .. spanning, tostring(sent))
      keyed("POST /v1/commit/" .. tx)
    end
    for _, node in ipairs(nodes) do
      node:signal()
      for _ = 1, 10 do relay() end
      assert.are.equal(0, (node.job:wait()))
      node:start()
      for _ = 1, 10 do relay() end
    end
    keyed("POST /v1/commit/" .. spanning)
    for _, queue in ipairs { "out", "late" } do
      assert.are.same(expected, payloads(nodes[1]:ask("GET /v1/peek/queue:" .. queue .. "?max=999")), queue)
    end
  end)
end)
