-- A bridge whose other side is away, slow, killed, or no longer the same.
local bridge = require "spec.support.bridge"
local eventually = require("spec.support.server").eventually
local shell = require "spec.support.shell"
local socket = require "socket"

local EU = "/bridge:eu"
local raised, notes = bridge.raised, bridge.notes

local function count_up(count)
  local numbers = {}
  for n = 1, count do numbers[n] = n end
  return numbers
end

describe("a bridge whose far side is away", function()
  it("keeps sends and calls, says why, and never delivers what has timed out", function()
    local pair <close> = bridge.pair()
    pair.there:start("/wisp:1")
    pair.here:call("/agent:peer", "try", { "converse", EU .. "/wisp:1" })
    pair:cut()
    pair.here:send(EU .. "/agent:a", "note", 1)
    pair.here:send("/agent:caller", "try", { "call", EU .. "/agent:a", "note", 2 })
    local late = pair.here:call("/agent:b", "try", { "call", EU .. "/agent:a", "note", 0, { timeout = "10ms" } }).value
    assert.are.same({ "timeout", false }, { late.code, late.begun })
    local err = raised(pair.here, "call", EU .. "/agent:a", "note", 0, { timeout = "10ms" })
    assert.matches("/bridge:eu is down: " .. pair.far.url, err.message, 1, true)
    assert.are.equal("timeout", raised(pair.here, "start", EU .. "/job:late", 1, { wait = "10ms" }).code)
    assert.are.equal("unavailable", raised(pair.here, "inspect", EU .. "/agent:a").code)
    local cause = pair.here:why("/agent:caller").cause
    assert.are.equal("bridge", cause.kind)
    assert.matches("the bridge is down: " .. pair.far.url, cause.message, 1, true)

    pair:restart_near()
    pair.far:start()
    pair.here:call(EU .. "/agent:a", "note", 3)
    assert.are.same({ 1, 2, 3 }, pair.there:query("/agent:a", "notes"))
    assert.are.equal("not_found", raised(pair.there, "inspect", "/job:late").code)
    assert.are.equal("lost", notes(pair.here, "/agent:peer", 1)[1].outcome.status)
  end)

  it("gives up on clients, but not on sends, if it has never been there #slow", function()
    local far <close> = bridge.far()
    far:stop()
    local near <close> = bridge.near(bridge.setting(far.url, far.token))
    local here = near:client()
    for _ = 1, 2 do assert.matches(far.url, raised(here, "call", EU .. "/agent:a", "note", 0).message, 1, true) end
    here:send(EU .. "/agent:a", "note", 1)
    far:start()
    assert.are.same({ 1 }, notes(far:client(), "/agent:a", 1))
  end)

  it("times a call out though the far side is frozen with it", function()
    local pair <close> = bridge.pair()
    pair.far:signal("STOP")
    local ok, err = pcall(pair.here.call, pair.here, EU .. "/agent:a", "note", 1, { timeout = "200ms" })
    local second = select(2, pcall(pair.here.call, pair.here, EU .. "/agent:a", "note", 2, { timeout = "20ms" }))
    pair.far:signal("CONT")
    assert.are.same({ false, "timeout", true, false }, { ok, err.code, err.begun, second.begun })
    pair.here:call(EU .. "/agent:a", "note", 3)
    assert.matches("^1?3$", table.concat(pair.there:query("/agent:a", "notes"))) -- The first may yet run.
  end)

  it("slows its senders, and refuses clients, at the limit of a mailbox", function()
    local pair <close> = bridge.pair { near = "workers = 1 limits = { mailbox = 20 }" }
    pair:cut()
    pair.here:send("/agent:flood", "flood", { to = EU .. "/agent:a", count = 200 })
    eventually(function() return pair.here:why("/agent:flood").cause.kind == "bridge" or nil end)
    assert.are.equal("full", raised(pair.here, "send", EU .. "/agent:a", "note", 0).code)
    assert.are.equal(20, pair.here:inspect(EU).state.waiting)
    pair.far:start()
    assert.are.same(count_up(200), notes(pair.there, "/agent:a", 200))
  end)
end)

describe("a full receiver beyond a bridge", function()
  it("slows those who send to it, and nobody else, unless it waits for them", function()
    local pair <close> = bridge.pair { far = "limits = { mailbox = 10 }" }
    local here, there = pair.here, pair.there
    there:call("/agent:full", "echo")
    there:suspend("/agent:full")
    here:call("/agent:flood", "pour", { to = EU .. "/agent:full", count = 10 })
    here:query(EU .. "/agent:full", "notes") -- Its answer comes behind the plea to slow down.
    here:call("/agent:flood", "pour", { to = EU .. "/agent:full", count = 1 })
    eventually(function() return here:why("/agent:flood").chain[1].held_by[1] == EU or nil end)
    assert.are.equal("timeout", raised(here, "call", "/agent:flood", "echo", nil, { timeout = "50ms" }).code)
    eventually(function() return select(2, pcall(here.send, here, EU .. "/agent:full", "echo")) end)
    assert.are.equal("full", raised(here, "send", EU .. "/agent:full", "echo").code)
    here:call(EU .. "/agent:other", "echo")
    there:resume("/agent:full")
    here:call("/agent:flood", "echo")

    local back = here:inspect(EU).state.counterpart
    here:start("/agent:held")
    there:send("/agent:needy", "try", { "await", back .. "/agent:held" })
    eventually(function() return there:inspect(back).state.requests == 1 or nil end)
    here:call("/agent:held", "flood", { to = EU .. "/agent:needy", count = 2000 })
    here:call("/agent:held", "quit")
    assert.are.same(count_up(2000), notes(there, "/agent:needy", 2000))
  end)
end)

describe("a bridge whose store at one end is not the same", function()
  local function copy(from, to)
    assert.are.equal(0, shell.run { "sh", "-c", 'rm -rf "$1" && cp -r "$0" "$1"', from, to }.status)
  end

  it("stops, fails its requests, and once terminated gives up its sends and peers", function()
    local pair <close> = bridge.pair()
    local here = pair.here
    here:call("/agent:peer", "try", { "converse", EU .. "/agent:a" })
    here:send("/agent:caller", "try", { "call", EU .. "/agent:a", "park" })
    bridge.once(here, "sent", 2)
    pair:cut()
    here:send(EU .. "/agent:a", "note", "kept")
    pair.far.data = pair.far.data .. "-new"
    pair.far:start()
    assert.are.equal("error", bridge.logged(pair.near, "a store was replaced").level)
    assert.matches("terminate /bridge:eu", raised(here, "call", EU .. "/agent:a", "echo").message, 1, true)
    here:call("/agent:caller", "echo")
    local steps = here:history("/agent:caller")
    assert.are.equal("unknown_outcome", steps[#steps - 1].error.code)

    here:terminate(EU)
    assert.are.equal("lost", notes(here, "/agent:peer", 1)[1].outcome.status)
    local dead = here:peek("/queue:dead")[1]
    assert.are.same({ "kept", { origin = EU .. "/agent:a", reason = "terminated" } }, { dead.payload, dead.headers })
    here:redeliver("/queue:dead")
    assert.are.same({ "kept" }, notes(pair.there, "/agent:a", 1))
  end)

  for _, side in ipairs { "near", "far" } do
    it("takes nothing twice when the " .. side .. " one is put back to an older copy", function()
      local pair <close> = bridge.pair()
      local node, older = pair[side], pair.near.folder.path .. "/older"
      pair.here:call(EU .. "/agent:a", "note", 1)
      pair[side]:client():backup(older)
      pair.here:call(EU .. "/agent:a", "note", 2)
      pair.here:call(EU .. "/agent:a", "echo")
      node.job:kill()
      copy(older, node.data)
      node:start()
      local here = pair.near:client()
      pcall(here.send, here, EU .. "/agent:a", "note", 3)
      bridge.logged(pair.near, "a store was replaced")
      assert.are.equal("refused", raised(here, "call", EU .. "/agent:a", "note", 4).code)
      assert.are.same(side == "far" and { 1 } or { 1, 2 }, pair.there:query("/agent:a", "notes"))
    end)
  end

  it("ends its counterpart when it is terminated, so that peers there hear of it", function()
    local pair <close> = bridge.pair()
    pair.here:call("/agent:peer", "try", { "converse", EU .. "/agent:a" })
    pair.here:terminate(EU)
    assert.are.equal("lost", notes(pair.there, "/agent:a", 1)[1].outcome.status)
    assert.are.same({ payload = 1 }, pair.here:call(EU .. "/agent:a", "echo", 1))
  end)
end)

describe("a bridge under load #slow", function()
  local KILLS = 30

  it("loses, doubles and reorders nothing in " .. KILLS .. " kills of either side or both", function()
    math.randomseed(1)
    local pair <close> = bridge.pair()
    bridge.start_drivers(pair.here, pair.there)
    for _ = 1, KILLS do
      bridge.await_traffic(pair.here)
      socket.sleep(math.random() * 0.03)
      local whom = math.random(3)
      if whom ~= 1 then pair.far.job:kill() end
      if whom ~= 2 then pair:restart_near() end
      if whom ~= 1 then pair.far:start() end
    end
    bridge.check_drivers(pair.here, pair.there, KILLS)
    for _, field in ipairs { "waiting", "requests", "conversations" } do bridge.once(pair.here, field, 0) end
  end)
end)
