-- What crosses a bridge that is up.
local bridge = require "spec.support.bridge"
local eventually = require("spec.support.server").eventually
local files = require "spec.support.files"
local program = require "spec.support.program"
local socket = require "socket"
local testing = require "stemma.testing"

local EU = "/bridge:eu"
local raised, notes = bridge.raised, bridge.notes

describe("a bridge #threads", function()
  local pair, here, there, back
  setup(function()
    pair = bridge.pair()
    here, there = pair.here, pair.there
    back = here:inspect(EU).state.counterpart
  end)
  teardown(function() local _ <close> = pair end)

  local function try(agent, ...) return here:call("/agent:" .. agent, "try", { ... }) end

  it("takes a client's calls, sends and queries", function()
    assert.are.same({ payload = { n = 1.5 } }, here:call(EU .. "/agent:a", "echo", { n = 1.5 }))
    here:send(EU .. "/agent:a", "note", "sent")
    here:call(EU .. "/agent:a", "echo")
    assert.are.same({ "sent" }, here:query(EU .. "/agent:a", "notes"))
    assert.are.equal('{"payload":5}\n', pair.near:run { "call", EU .. "/agent:a", "echo", "5" }.out)
    assert.are.equal("not_found", raised(here, "call", EU .. "/job:none", "finish").code)
    assert.are.equal("no_handler", raised(here, "call", EU, "echo").code)
  end)

  it("runs a call that is repeated under its key once", function()
    for _ = 1, 2 do here:call(EU .. "/agent:keyed", "note", 1, { idempotency_key = "k" }) end
    assert.are.same({ 1 }, there:query("/agent:keyed", "notes"))
  end)

  it("starts, inspects, explains and ends instances for a client", function()
    assert.are.equal(8, here:start(EU .. "/job:quick", 4, { wait = true }))
    assert.are.equal(8, here:result(EU .. "/job:quick"))
    assert.are.equal("exists", raised(here, "start", EU .. "/job:quick").code)
    assert.are.equal("bad_value", raised(here, "start", EU .. "/job:quick/job:child").code)
    assert.are.equal("not_found", raised(here, "start", EU .. "/nothing:1").code)
    local slow = here:start(EU .. "/job:slow")
    assert.are.equal(EU .. "/job:slow", here:inspect(slow).path)
    assert.are.equal("run", here:history(slow)[#here:history(slow)].kind)
    assert.are.equal("timeout", raised(here, "result", slow, { timeout = "10ms" }).code)
    here:send("/agent:waiter", "try", { "await", slow })
    local why = eventually(function()
      local why = here:why("/agent:waiter")
      return why.cause.kind == "condition" and why or nil
    end)
    assert.are.equal(slow, why.cause.path)
    here:cancel(slow)
    local err = raised(here, "result", slow)
    assert.are.same({ "cancelled", slow }, { err.code, err.source })
    bridge.once(here, "requests", 0)
  end)

  it("takes a script's calls, queries, spawns and awaits, and keeps errors whole", function()
    assert.are.same({ payload = 1, sender = back .. "/agent:s" }, try("s", "call", EU .. "/agent:b", "echo", 1).value)
    assert.are.same({}, try("s", "query", EU .. "/agent:b", "notes").value)
    assert.are.same({ ok = true, value = 6 }, try("s", "spawn", EU .. "/job:three", 3))
    assert.are.same({ ok = true, value = 6 }, try("s", "await", EU .. "/job:three"))
    assert.are.equal("exists", try("s", "spawn", EU .. "/job:three", 3).value.code)
    local err = try("s", "call", EU .. "/agent:b", "raise").value
    assert.are.same({ "broken", "/as/it/was", EU .. "/agent:b" }, { err.code, err.path, err.source })
    assert.are.equal("refused", try("s", "observe", EU .. "/agent:b").value.code)
  end)

  it("lets the far side send to, and call, whoever wrote to it", function()
    here:call("/agent:w", "try", { "call", EU .. "/agent:c", "write_back", "hello" })
    assert.are.same({ "hello" }, notes(here, "/agent:w", 1))
    assert.are.same({ payload = 2 }, there:call(back .. "/agent:w", "echo", 2))
    local seen = there:call("/agent:c", "try", { "call", back .. "/agent:w", "echo" }).value
    assert.are.equal(EU .. "/agent:c", seen.sender)
  end)

  it("tells each peer of the other's end, after its last message", function()
    assert.are.equal(EU .. "/agent:p1", try("p1", "converse", EU .. "/agent:p1").value)
    bridge.once(here, "conversations", 1)
    there:call("/agent:p1", "try", { "send", back .. "/agent:p1", "note", "last" })
    there:call("/agent:p1", "quit", 7)
    assert.are.same({ "last", { peer = EU .. "/agent:p1", outcome = { status = "completed", result = 7 } } },
      notes(here, "/agent:p1", 2))

    there:call("/agent:p2", "try", { "converse", back .. "/agent:p2" })
    here:terminate("/agent:p2")
    local heard = notes(there, "/agent:p2", 1)[1]
    assert.are.same({ back .. "/agent:p2", "terminated" }, { heard.peer, heard.outcome.status })
    assert.are.equal(back .. "/agent:p2", heard.outcome.error.source)

    try("p3", "converse", EU .. "/agent:p3")
    try("p3", "hangup", EU .. "/agent:p3")
    assert.are.equal("hangup", notes(there, "/agent:p3", 1)[1].outcome.status)
    assert.are.equal(0, here:inspect(EU).state.conversations)
  end)

  it("says of a timeout whether the call had begun, and undoes one that ends later", function()
    there:start("/job:gate")
    there:send("/agent:busy", "block")
    notes(there, "/agent:busy", 1)
    eventually(function() -- On a busy machine the far side may be too slow to say so.
      return try("t", "call", EU .. "/agent:busy", "note", "late", { timeout = "30ms" }).value.begun == false or nil
    end)
    there:send("/job:gate", "finish", true)
    there:call("/agent:busy", "echo")
    assert.are.same({ "blocked" }, there:query("/agent:busy", "notes"))

    there:call("/agent:booked", "echo")
    here:send("/agent:booker", "book", { to = EU .. "/agent:booked" })
    assert.are.same({ "timeout" }, notes(here, "/agent:booker", 1))
    there:send("/agent:booked", "free")
    assert.are.same({ "timeout", "undone freed" }, notes(here, "/agent:booker", 2))
  end)

  it("reaches queues and topics, to put, take and subscribe", function()
    local queue, topic = EU .. "/queue:letters", EU .. "/topic:news"
    here:send(queue, "letter", 1, { headers = { kind = "a" } })
    local taken = here:take(queue, { wait = "30s" })[1]
    assert.are.same({ 1, { kind = "a" } }, { taken.payload, taken.headers })
    here:ack(taken.receipt)
    assert.are.equal(0, there:inspect("/queue:letters").state.depth)

    assert.is_true(try("reader", "subscribe", queue).ok)
    assert.is_true(try("reader", "subscribe", topic, { selector = "n > 1" }).ok)
    assert.are.equal(2, try("writer", "call", queue, "letter", 2).value)
    for n = 1, 2 do there:send("/topic:news", "letter", n + 10, { headers = { n = n } }) end
    local read = notes(here, "/agent:reader", 2)
    assert.are.same({ 2, "/agent:writer", queue }, { read[1].payload, read[1].sender, read[1].message.source })
    assert.are.same({ 12, { n = 2 } }, { read[2].payload, read[2].message.headers })
    here:terminate("/agent:reader")
    eventually(function() return there:inspect("/queue:letters").state.consumers == 0 or nil end)
    assert.are.equal(0, here:inspect(EU).state.subscriptions)

    here:start(topic .. "/queue:audit")
    local tx = here:begin()
    here:send(topic, "letter", "committed", { tx = tx })
    assert.are.equal("refused", raised(here, "take", queue, { tx = tx }).code)
    here:commit(tx)
    assert.are.equal("committed", here:take(topic .. "/queue:audit", { wait = "30s" })[1].payload)
  end)

  it("holds its traffic while either end is suspended", function()
    for client, path in pairs { [here] = EU, [there] = back } do
      client:suspend(path)
      here:send(EU .. "/agent:paused", "note", path)
      assert.are.equal("timeout", raised(here, "call", EU .. "/agent:paused", "echo", nil, { timeout = "50ms" }).code)
      client:resume(path)
      here:call(EU .. "/agent:paused", "echo")
    end
    assert.are.equal(2, #there:query("/agent:paused", "notes"))
  end)

  it("is reached over another bridge", function()
    local node <close> = testing.new { bridges = { us = { url = pair.near.url, token = pair.near.token } } }
    local far = "/bridge:us" .. EU
    node:deploy(bridge.PROGRAM)
    assert.are.same({ ok = true, value = 4 }, node:call("/agent:x", "try", { "spawn", far .. "/job:twice", 2 }))
    node:call("/agent:x", "try", { "call", far .. "/agent:x", "write_back", "hello" })
    assert.are.same({ "hello" }, notes(node, "/agent:x", 1))
    assert.are.equal(far .. "/agent:x", raised(node, "call", far .. "/agent:x", "raise").source)
  end)

  it("carries a message of the greatest size, both ways #slow", function()
    local text = ("x"):rep((16 << 20) - 100)
    assert.is_true(here:call(EU .. "/agent:large", "echo", text).payload == text)
  end)

  it("writes nothing while it is idle", function()
    local function commits() return here:statistics().commits + there:statistics().commits end
    eventually(function()
      local before = commits()
      socket.sleep(0.5)
      return commits() == before or nil
    end)
  end)

  it("serves `stemma run`, which hands its last sends over, and is stuck once it is owed nothing", function()
    local folder <close> = files.scratch()
    local config = folder:write("config.lua", bridge.setting(pair.far.url, pair.far.token))
    for name, option in pairs { real = "--verify-replay", virtual = "--virtual-time" } do
      local run = program.run { "run", bridge.PROGRAM, "main", ('"%s"'):format(name), "--config", config, option }
      assert.are.equal("42\n", run.out, run.err)
      assert.are.same({ 1, 2, 3 }, notes(there, "/agent:" .. name, 3))
    end
    assert.are.equal(1, program.run { "run", bridge.PROGRAM, "main", '"wait"', "--config", config }.status)
  end)

  it("serves the test kit, whose clock is years from the far side's", function()
    for _, now in ipairs { "1990-01-01T00:00:00Z", "2090-01-01T00:00:00Z" } do
      local node <close> = testing.new { now = now, secrets = { EU = pair.far.token },
        bridges = { eu = { url = pair.far.url, token = { secret = "EU" } } } }
      assert.are.same({ payload = 1 }, node:call(EU .. "/agent:kit", "echo", 1, { timeout = "1m" }))
      node:restart()
      node:advance("1d")
      assert.are.same({ payload = 2 }, node:call(EU .. "/agent:kit", "echo", 2, { timeout = "1m" }))
    end
  end)
end)
