-- A queue whose consumers, the instances of programs/mill.lua and clients, come and go. Each message that it has
-- accepted must be finished once, or be among the dead letters.
local world = require "spec.simulation.world"

local SOURCE = world.read("spec/simulation/programs/mill.lua")
local check, pick = world.check, world.pick

local inlet, queue
local sacks, acknowledged, keys, millers = 0, {}, 0, 0

-- With a key, a client always learns what came of its request.
local function surely(operation, ...)
  keys = keys + 1
  return world.insist("mill " .. keys, operation, ...)
end

local function new_sack()
  sacks = sacks + 1
  return sacks
end

local function supply()
  local manner, sack = math.random(3), new_sack()
  local ok, answer
  if manner == 1 then
    ok, answer = surely("start", "farmer", { to = inlet, sacks = { sack, new_sack(), new_sack() } })
  elseif manner == 2 or inlet ~= queue then
    ok, answer = surely("send", inlet, "sack", sack)
  else
    ok, answer = surely("call", queue, "sack", sack)
    check(not ok or answer == sack, "the call with sack %d is answered %s", sack, answer)
    ok = ok or answer.code == "jammed" or answer.code == "failed" or answer.code == "timeout"
  end
  check(ok, "sack %d: %s", sack, answer)
end

local function hire()
  millers = millers + 1
  local shift = { queue = queue, prefetch = math.random(3), length = world.between(0, world.length / 2) }
  world.try("start", ("/%s:%d"):format(pick { "miller", "hand" }, millers), shift)
end

local function meddle()
  local miller = ("/%s:%d"):format(pick { "miller", "hand" }, math.random(millers + 1))
  world.try(pick { "cancel", "terminate", "result" }, miller)
end

local function take_alone()
  local ok, jobs = world.try("take", queue, { max = 2, wait = 0.2, lease = 0.5 })
  for _, job in ipairs(ok and jobs or {}) do
    local deed = math.random(4)
    if deed == 1 then world.try("nack", job.receipt) end
    if deed > 2 and surely("ack", job.receipt, job.payload) then table.insert(acknowledged, job.payload) end
  end
end

local function take_in_transaction()
  local ok, tx = world.try("begin", { timeout = 1 })
  if not ok then return end
  local taken, jobs = world.try("take", queue, { tx = tx, max = 2 })
  for _, job in ipairs(taken and jobs or {}) do
    ok = ok and world.try("ack", job.receipt, job.payload, { tx = tx })
      and world.try("send", "/barn", "ground", job.payload, { tx = tx })
  end
  local verb = ok and taken and math.random(4) > 1 and "commit" or "abort"
  if math.random(2) == 1 and surely("prepare", tx, { xid = tx }) then
    sim.sleep(world.between(0, world.length / 4))
    local settled, err = surely(verb, { xid = tx })
    check(settled, "a prepared transaction does not %s: %s", verb, err)
  else
    world.try(verb, tx)
  end
end

local function check_end()
  local fates = {}
  local function meet(sack, fate)
    check(not fates[sack], "sack %d is both %s and %s", sack, fates[sack], fate)
    fates[sack] = fate
  end
  local has_barn, barn = world.insist(nil, "inspect", "/barn")
  for _, sack in ipairs(has_barn and barn.state.ground or {}) do meet(sack, "ground") end
  for _, sack in ipairs(acknowledged) do meet(sack, "acknowledged") end
  local has_dead, dead = world.insist(nil, "peek", "/queue:dead", { max = 1000 })
  for _, letter in ipairs(has_dead and dead or {}) do meet(letter.payload, "dead") end
  local depth = world.ask("inspect", queue).state.depth
  check(depth == 0, "%d sacks stay in the queue", depth)
  for sack = 1, sacks do check(fates[sack], "sack %d is lost", sack) end
end

return function()
  inlet = pick { "/queue:", "/queue:", "/topic:" } .. math.random(99)
  queue = inlet:find("topic") and inlet .. "/queue:all" or inlet
  world.deploy("mill.lua", SOURCE, { "miller", "barn" })
  local properties = {
    max_messages = pick { 3, 1000 }, max_attempts = pick { 2, 100 }, backoff = pick { 0, 0.01 },
    locality = pick { "any", "prefer" },
  }
  assert(surely("start", queue, properties))
  world.under_fire(world.length / 12, supply)
  for _, deed in ipairs { hire, meddle, take_alone, take_in_transaction } do
    if math.random(3) > 1 then world.under_fire(world.length / 6, deed) end
  end
  world.beside(function()
    while world.stormy do sim.sleep(0.2) end
    assert(surely("start", "/miller:last", { queue = queue, length = "1d" }))
  end)
  return check_end
end
