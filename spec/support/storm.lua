-- Three nodes, each in a network namespace of its own, with a second store and a bridge, under load and one fault
-- after another. It prints, for each fault, the longest that an account was silent, and fails if the clients' history
-- is wrong. `storm` starts it.
local postgresql = require "spec.support.postgresql"
local servers = require "spec.support.server"
local shell = require "spec.support.shell"
local swarm = require "spec.support.swarm"

local NET, ACCOUNTS = "10.77.0.", 8
local HUB, DATABASE = NET .. 1, NET .. 2

local function run(format, ...)
  local done = shell.run { "sh", "-ec", "PATH=$PATH:/usr/sbin:/sbin; " .. format:format(...) }
  assert(done.status == 0, done.err)
end

run("mount -t tmpfs tmpfs /run; ip link set lo up; ip link add hub type bridge; ip link set hub up")
run("ip address add %s/24 dev hub; ip address add %s/24 dev hub", HUB, DATABASE)
local pg <close> = postgresql.start(false, DATABASE)

local LEDGER = "spec/fixtures/ledger.lua"
local far <close> = servers.start { path = LEDGER, "--listen", HUB .. ":7420", "--plaintext" }
local CONFIG = ("stores = { archive = %q } bridges = { far = { url = %q, token = %q } }")
  :format(pg:url("two"), far.url, far.token)

local function start_node(number)
  run([[
    n=node%d; ip netns add $n; ip link add $n type veth peer name cable netns $n; ip link set $n master hub up
    ip -n $n link set lo up; ip -n $n link set cable up; ip -n $n address add %s/24 dev cable
  ]], number, NET .. 10 + number)
  return servers.start {
    path = LEDGER, config = CONFIG, under = { "nsenter", "--net=/run/netns/node" .. number },
    "--store", pg:url("one"), "--listen", NET .. 10 + number .. ":7420", "--plaintext", "--node", "node" .. number,
  }
end

local one <close> = start_node(1)
local two <close> = start_node(2)
local three <close> = start_node(3)
local nodes = { one, two, three }
for account = 1, ACCOUNTS do one:client():call("/account:" .. account, "copy_to", "/bridge:far/copy:" .. account) end
local clients = swarm.new(nodes, ACCOUNTS)

local function is_healthy(node) return shell.run { "curl", "-fsm1", node.url .. "/healthz" }.status == 0 end

-- Asked without blocking the clients for long.
local function is_whole()
  clients:run_for(0.2)
  local ok, members = pcall(function() return one:client():nodes() end)
  for _, member in ipairs(ok and members or {}) do ok = ok and member.status == "up" and member.partitions >= 80 end
  return ok and #members == #nodes
end

-- Moves half of the accounts to a store, one after another, trying again for as long as a fault is in the way.
local function start_moves(store)
  return shell.start {
    "env", "STEMMA_URL=" .. one.url, "STEMMA_TOKEN=" .. one.token, "sh", "-c",
    'for n in $(seq $2); do until "$0" move /account:$n --store $1; do sleep 0.1; done; sleep 0.1; done',
    shell.STEMMA, store, ACCOUNTS // 2,
  }
end

local store = "main"

local function after(fault, inflict)
  store = store == "main" and "archive" or "main"
  local moves <close> = start_moves(store)
  clients.longest = 0
  inflict()
  clients:run_until(is_whole)
  clients:run_until_served()
  print(("%s: %.1f s"):format(fault, clients.longest))
  assert(moves:wait() == 0)
  for account = 1, ACCOUNTS // 2 do
    assert(one:client():inspect("/account:" .. account).store == store, "an account has not moved to " .. store)
  end
end

after("no fault", function() end)

after("kill -9", function()
  two.job:kill()
  clients:run_until_served()
  two:start()
end)

after("SIGSTOP", function()
  three:signal("STOP")
  clients:run_until(function() return clients:run_for(0.5) or #one:client():nodes() == 2 end)
  clients:run_until_served()
  three:signal("CONT")
  three:logged("joining again")
end)

-- Its packets to the database vanish, while clients still reach it.
after("cut off from PostgreSQL", function()
  run("ip -n node2 neighbour replace %s lladdr 02:00:00:00:00:99 dev cable", DATABASE)
  clients:run_until(function() return clients:run_for(0.5) or #one:client():nodes() == 2 end)
  clients:run_until_served()
  assert(not is_healthy(two) and is_healthy(one), "/healthz does not tell which node is cut off")
  run("ip -n node2 neighbour delete %s dev cable", DATABASE)
end)

after("PostgreSQL killed", function()
  pg:kill()
  clients:run_until(function() return clients:run_for(0.2) or not (is_healthy(one) or is_healthy(two)) end)
  local total = clients.total
  clients:run_for(1)
  assert(clients.total == total, "something was acknowledged without PostgreSQL")
  pg:start()
end)

after("the bridge's far side killed", function() far:restart() end)

after("rolling restart", function()
  for _, node in ipairs(nodes) do
    node:signal()
    clients:run_for(0.2)
    assert(node.job:wait() == 0, "a node did not stop cleanly")
    node:start()
    clients:run_until(is_whole)
  end
end)

clients:check(one:client())
print(("%d deposits checked"):format(clients.total))
