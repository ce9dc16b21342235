-- Fills a queue on a real server, and compares how fast it is served with a queue that holds next to nothing.
local server = require "spec.support.server"
local socket = require "socket"

local BACKLOG, ROUND, ROUNDS = math.tointeger(arg[1] or 10000000), 50000, 9
assert(BACKLOG and BACKLOG > 2 * ROUNDS * ROUND, "MESSAGES must be above 900000, which the rounds take")

local broker <close> = server.start { path = "bench/backlog/load.lua" }
local client = broker:client()

local function timed(action)
  local began = socket.gettime()
  action()
  return socket.gettime() - began
end

local function fill(path, count) client:start("producer", { path = path, count = count }, { wait = true }) end

local function consume(path)
  local consumer = client:start("consumer", ROUND)
  client:send(consumer, "listen", path)
  client:result(consumer)
end

local function take(path)
  for _ = 1, ROUND // 1000 do
    local tx = client:begin()
    assert(#client:take(path, { max = 1000, tx = tx }) == 1000)
    client:commit(tx)
  end
end

local function report(what) print(("%s; at most %d MiB so far"):format(what, broker:measure("VmHWM") // 1024)) end

local function compare(name, serve)
  local short, long = {}, {}
  for i = 1, ROUNDS do
    fill("/queue:short", ROUND)
    short[i], long[i] = timed(function() serve("/queue:short") end), timed(function() serve("/queue:long") end)
  end
  table.sort(short)
  table.sort(long)
  local middle = (ROUNDS + 1) // 2
  report(("%s: %.0f/s from the backlog, %.0f/s from a short queue"):format(name, ROUND / long[middle],
    ROUND / short[middle]))
end

local seconds = timed(function() fill("/queue:long", BACKLOG) end)
assert(client:inspect("/queue:long").state.depth == BACKLOG)
report(("%d messages of 100 bytes put at %.0f/s"):format(BACKLOG, BACKLOG / seconds))
seconds = timed(function()
  broker:restart()
  client = broker:client()
  assert(client:peek("/queue:long", { max = 1 })[1])
end)
report(("the first message %.2f s after kill -9"):format(seconds))
compare("an instance", consume)
compare("a client", take)

local function find_rare()
  client:send("/queue:long", "job", "rare", { headers = { rare = true } })
  client:ack(client:take("/queue:long", { selector = "rare" })[1].receipt)
end
local first = timed(find_rare)
broker:restart()
client = broker:client()
report(("a selector that matches only the last: %.2f s, and %.3f s for the next, after kill -9"):format(first,
  timed(find_rare)))

local depth = client:inspect("/queue:long").state.depth
seconds = timed(function() client:terminate("/queue:long") end)
assert(client:inspect("/queue:dead").state.depth == depth)
report(("%d moved to the dead letters by `terminate` in %.0f s"):format(depth, seconds))
