-- Queues as clients use them: take, ack and transactions.
local consumers = require "spec.support.consumers"
local modes = require "spec.support.modes"
local server = require "spec.support.server"

local JOBS, OUT, dead, payloads = "/queue:jobs", "/queue:out", consumers.dead, consumers.payloads

local function with_jobs(node, count)
  for n = 1, count do node:send(JOBS, "job", n) end
  return node
end

modes.describe("a client of a queue", function(deploy)
  it("serves an instance's call, with a receipt that is good once", function()
    local node = deploy()
    local caller = node:ask(JOBS, "square", 7)
    local job = node:take(JOBS)[1]
    assert.are.same({ "square", 7, {}, 1 }, { job.name, job.payload, job.headers, job.attempt })
    node:ack(job.receipt, 49)
    assert.are.equal(49, node:result(caller))
    assert.are.equal("not_found", node:error_of("ack", job.receipt).code)
    assert.are.equal("not_found", node:error_of("nack", "nonsense").code)
  end)

  it("loses a message at the end of its lease, and after enough of those it is dead", function()
    local node = deploy()
    node:start(JOBS, { max_attempts = 2 })
    local first = with_jobs(node, 2):take(JOBS, { lease = 5 })[1]
    node:advance(5)
    local again = node:take(JOBS, { lease = 5 })[1]
    assert.are.same({ first.id, 2 }, { again.id, again.attempt })
    assert.are.equal("not_found", node:error_of("ack", first.receipt).code)
    node:advance(5)
    assert.are.equal("1 attempts", dead(node))
  end)

  it("gets what it has failed again after the back-off, and nothing before that", function()
    local node = with_jobs(deploy(), 2)
    node:nack(node:take(JOBS)[1].receipt)
    assert.are.same({}, node:take(JOBS))
    assert.are.same({ 1, 2 }, payloads(node:take(JOBS, { wait = 30, max = 5 })))
    assert.are.equal(1, node:elapsed())
    assert.are.same({}, node:take(JOBS, { wait = 7 }))
    assert.are.equal(8, node:elapsed())
  end)

  it("takes by a selector, and purges only what waits", function()
    local node = with_jobs(deploy(), 2)
    node:send(JOBS, "job", 3, { headers = { urgent = true } })
    local urgent = node:take(JOBS, { selector = "urgent", max = 5 })
    assert.are.same({ 3 }, payloads(urgent))
    local caller = node:ask(JOBS, "job", 4)
    assert.are.equal(3, node:purge(JOBS))
    assert.are.equal("ended", node:error_of("result", caller).code)
    node:ack(urgent[1].receipt)
    assert.are.same({ 0, 0 }, { node:state(JOBS).depth, node:state(JOBS).bytes })
  end)
end)

modes.describe_uncrashed("a client's transaction", function(deploy)
  local function forward(node, options)
    local tx = node:begin(options)
    local job = node:take(JOBS, { tx = tx })[1]
    node:send(OUT, "done", job.payload, { tx = tx })
    return tx, job
  end
  local function contents(node) return { payloads(node:peek(JOBS)), payloads(node:peek(OUT)) } end

  it("takes and sends at its commit, and not at all if it is aborted", function()
    local node = with_jobs(deploy(), 2)
    local tx = forward(node)
    assert.are.same({ { 2 }, {} }, contents(node))
    node:abort(tx)
    assert.are.same({ { 1, 2 }, {} }, contents(node))
    assert.are.equal("not_found", node:error_of("commit", tx).code)
    node:commit((forward(node)))
    assert.are.same({ { 2 }, { 1 } }, contents(node))
    assert.are.equal(1, node:state(JOBS).depth)
  end)

  it("holds a message past its lease, and gives the reply at the commit", function()
    local node = deploy()
    local caller, tx = node:ask(JOBS, "job"), node:begin { timeout = "1h" }
    node:ack(node:take(JOBS, { lease = 1 })[1].receipt, "reply", { tx = tx })
    node:advance("1m")
    assert.are.same({ "running", {} }, { node:status(caller), node:peek(JOBS) })
    node:commit(tx)
    assert.are.equal("reply", node:result(caller))
  end)

  it("is aborted by its timeout, by a restart, and by an acknowledgement that came too late", function()
    local node = with_jobs(deploy(), 2)
    local tx, job = forward(node, { timeout = 5 })
    node:advance(5)
    assert.are.same({ { 1, 2 }, {} }, contents(node))
    assert.are.equal("not_found", node:error_of("commit", tx).code)
    forward(node)
    node:restart()
    tx = forward(node)
    assert.are.equal("not_found", node:error_of("ack", job.receipt, nil, { tx = tx }).code)
    assert.are.equal("failed", node:error_of("commit", tx).code)
    assert.are.same({ { 1, 2 }, {} }, contents(node))
    assert.are.same({}, node:list { process = "_transaction" })
  end)

  it("that is prepared outlasts restarts and timeouts, until its xid settles it", function()
    local node = with_jobs(deploy(), 4)
    local ids = {}
    for i, xid in ipairs { "a/1 é", "b", "c" } do
      ids[i] = forward(node)
      if i > 1 then assert.are.equal("exists", node:error_of("prepare", ids[i], { xid = "a/1 é" }).code) end
      node:prepare(ids[i], { xid = xid })
    end
    assert.are.equal("refused", node:error_of("send", OUT, "late", 0, { tx = ids[1] }).code)
    node:restart()
    node:advance("30d")
    assert.are.same({ "a/1 é", "b", "c" }, node:recover())
    assert.are.same({ { 4 }, {} }, contents(node))
    node:commit { xid = "a/1 é" }
    node:abort(ids[2])
    node:forget("c")
    assert.are.same({ {}, { { 2, 3, 4 }, { 1 } } }, { node:recover(), contents(node) })
    assert.are.equal("not_found", node:error_of("commit", { xid = "b" }).code)
  end)

  it("is named in the error when it is unknown or has ended", function()
    local node = deploy()
    local ended = node:begin()
    node:abort(ended)
    for _, tx in ipairs { "unknown", ended } do
      local expected = "^there is no transaction ." .. tx .. ".:"
      assert.matches(expected, node:error_of("commit", tx).message)
      assert.matches(expected, node:error_of("send", JOBS, "job", 1, { tx = tx }).message)
    end
    assert.matches("under the xid .a/1.$", node:error_of("abort", { xid = "a/1" }).message)
  end)
end)

describe("a server's queues #threads", function()
  it("serve the command line and HTTP, and a token only within its prefix", function()
    local broker <close> = server.start()
    local function run(...)
      local done = broker:run { ... }
      assert(done.status == 0, done.err)
      return done.out
    end
    local tx = run("begin"):match("%S+")
    run("send", JOBS, "job", "1", "--headers", '{"to": "ada"}', "--ttl", "1h", "--tx", tx)
    run("commit", tx)
    assert.matches('to = "ada"', (run("peek", JOBS):gsub('"to": ?', "to = ")))

    local token = broker:client():token({ role = "message", path = JOBS }).token
    local client <close> = broker:client(token)
    local own = client:begin()
    assert.are.equal("refused", select(2, pcall(client.send, client, OUT, "job", 1, { tx = own })).code)
    local job = client:take(JOBS, { tx = own, selector = "to = 'ada'" })[1]
    client:abort(own)
    assert.are.same({ to = "ada" }, job.headers)
    run("ack", run("take", JOBS, "--wait", "5s"):match("(%S+)\n$"))
    assert.are.equal("no messages\n", run("peek", JOBS))
  end)
end)
