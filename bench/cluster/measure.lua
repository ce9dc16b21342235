local cluster = require "spec.support.cluster"
local files = require "spec.support.files"
local postgresql = require "spec.support.postgresql"
local shell = require "spec.support.shell"
local socket = require "socket"

local SECONDS = assert(math.tointeger(arg[1]), "SECONDS must be a whole number")

-- The CPU seconds of a process and of its children, living or waited for.
local function cpu_of(pid)
  local function field(process, number)
    local ok, stat = pcall(files.read, "/proc/" .. process .. "/stat")
    return ok and tonumber(stat:match("%) " .. ("%S+ "):rep(number - 3) .. "(%S+)")) or 0
  end
  local ticks = field(pid, 14) + field(pid, 15) + field(pid, 16) + field(pid, 17)
  for child in files.read(("/proc/%s/task/%s/children"):format(pid, pid)):gmatch("%d+") do
    ticks = ticks + field(child, 14) + field(child, 15)
  end
  return ticks / 100
end

local function totals(pg, nodes)
  local sum = { time = socket.gettime(), cpu = cpu_of(pg.job.pid), exported = 0 }
  local row = pg:sql("one", "select sum(number), pg_current_wal_lsn() - '0/0' from stemma.cuts")
  sum.commits, sum.wal = row:match("(.*)|(.*)")
  for _, node in ipairs(nodes) do sum.exported = sum.exported + node:ask("GET /v1/statistics").exported end
  return sum
end

-- `load` gives how many requests it has made.
local function measure(title, pg, nodes, load)
  local before = totals(pg, nodes)
  local count = load()
  local after = totals(pg, nodes)
  local function spent(name) return after[name] - before[name] end
  print(("%-40s %8.0f %9.0f %10.0f %9.0f %9.1f %8.0f"):format(#nodes .. ": " .. title, count / spent("time"),
    spent("commits") / spent("time"), spent("exported") / spent("time"), spent("cpu") / spent("commits") * 1e6,
    spent("cpu") / count * 1e6, spent("wal") / count))
end

local function by_http(node, clients, path)
  local script = node.folder:write("requests.lua", ([[
    local count = 0
    function request() count = count + 1 return wrk.format("POST", %s, nil, "") end]]):format(path))
  local done = shell.run {
    "wrk", "-t1", "-c", clients, "-d", SECONDS, "-s", script, "-H", "Authorization: Bearer " .. node.token, node.url,
  }
  assert(done.status == 0 and not done.out:find("Non%-2xx"), done.out .. done.err)
  return tonumber(done.out:match("(%d+) requests in"))
end

local function by_instances(node, callers, count)
  local client <close> = node:client()
  client:start("callers", { callers = callers, count = count }, { wait = true })
  return callers * count
end

print(("%-40s %8s %9s %10s %9s %9s %8s"):format("", "", "", "", "PostgreSQL's µs", "", ""))
print(("%-40s %8s %9s %10s %9s %9s %8s"):format("Nodes: load", "a second", "commits/s", "crossing/s", "a commit",
  "a request", "WAL, B"))
for _, count in ipairs { 1, 3 } do
  local pg <close> = postgresql.start(true)
  local nodes <close> = cluster.start(count, { path = "bench/cluster/load.lua" }, pg:url("one"))
  local CALL = '"/v1/call/counter:" .. count % 1000 .. "/add"'
  measure("calls by HTTP, one client", pg, nodes, function() return by_http(nodes[1], 1, CALL) end)
  measure("calls by HTTP, 64 clients", pg, nodes, function() return by_http(nodes[1], 64, CALL) end)
  measure("orders by HTTP, 64 clients", pg, nodes, function()
    return by_http(nodes[1], 64, '"/v1/start/order?wait=30s"')
  end)
  measure("calls by one instance", pg, nodes, function() return by_instances(nodes[1], 1, 1000 * SECONDS) end)
  measure("calls by 2,000 instances", pg, nodes, function() return by_instances(nodes[1], 2000, 40 * SECONDS) end)
end

print("\nThe longest that an instance was silent:")
assert(os.execute("spec/support/storm"))
