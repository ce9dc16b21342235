-- The ways to run a row. Each sets the scene, and has `timed(work)` run what counts.
local cluster = require "spec.support.cluster"
local files = require "spec.support.files"
local postgresql = require "spec.support.postgresql"
local server = require "spec.support.server"
local shapes = require "shapes"
local shell = require "spec.support.shell"
local socket = require "socket"
local stemma = require "stemma"
local testing = require "stemma.testing"

local PROGRAM = "bench/wide/program"

---@class bench.Way
---@field name string
---@field is_local boolean All its work is done in this process.
---@field run fun(row: table, n: integer, timed: fun(work: fun())): integer Returns the number of units.

local function new_node(settings)
  local node = testing.new(settings)
  node:deploy(PROGRAM)
  return node
end

---@return bench.Way
local function inside(name, durable)
  return { name = name, is_local = true, run = function(row, n, timed)
    local folder <close> = files.scratch()
    local node <close> = new_node { data = folder.path .. "/data" }
    local job, units = { row = row.index, n = n }, row.units or n
    node:call("/peer", "host", durable)
    node:call("/host", "prepare", job)
    timed(function()
      local done = node:call("/host", "work", job)
      assert(done == units, ("%s of %d units were done"):format(done, units))
    end)
    return units
  end }
end

local function write_files(request, folder, i)
  for name, text in pairs(request.files) do folder:write(i .. "/" .. name, text) end
  return folder.path .. "/" .. i
end

local function arguments_of(request)
  local arguments = { table.unpack(request, 2) }
  arguments[#arguments + 1] = request.files or request.payload
  arguments[#arguments + 1] = request.options
  return arguments
end

local function run_program(place, input, words)
  local job = shell.start { "sh", "-c", 'exec env "$@" <"$0"', input, "STEMMA_URL=" .. place.url,
    "STEMMA_TOKEN=" .. place.token, shell.STEMMA, table.unpack(words) }
  local status, output = job:wait()
  assert(status == 0, output)
  return output
end

-- Each of these turns requests into a function that makes them, and gives the last answer.

local function by_kit(requests, node)
  return function()
    local answer
    for _, request in ipairs(requests) do answer = node[request[1]](node, table.unpack(arguments_of(request))) end
    return answer
  end
end

local function by_http(requests, place)
  local connection = place:connect()
  local texts = shapes.list(#requests, function(i)
    local request, query = requests[i], {}
    for name, value in pairs(request.options or {}) do query[#query + 1] = name .. "=" .. value end
    local route, body = table.concat(request, "/"):gsub("//", "/"), request.files or request.payload
    if request[1] == "backup" then route, body = "backup", { folder = request[2] } end
    return connection:format(("POST /v1/%s?%s"):format(route, table.concat(query, "&")),
      body and stemma.json.encode(body) or "")
  end)
  return function()
    local _ <close> = connection
    local response
    for _, text in ipairs(texts) do
      connection:write(text)
      response = connection:read()
      assert(response.status == 200, response.body)
    end
    return response.body
  end
end

local function by_command(requests, place, folder)
  local commands = shapes.list(#requests, function(i)
    local request = requests[i]
    local words = { table.unpack(request) }
    words[#words + 1] = request.files and write_files(request, folder, i) or request.payload and "-"
    words[#words + 1] = (request[1] == "watch" or request[1] == "logs") and "--once" or nil
    for name, value in pairs(request.options or {}) do words[#words + 1] = ("--%s=%s"):format(name, value) end
    return { input = folder:write("input" .. i, stemma.json.encode(request.payload)), words = words }
  end)
  return function()
    local output
    for _, command in ipairs(commands) do output = run_program(place, command.input, command.words) end
    return output
  end
end

local function by_repl(requests, place, folder)
  local input = folder:write("input", table.concat(shapes.list(#requests, function(i)
    local json = stemma.json.encode(stemma.list(table.unpack(arguments_of(requests[i]))))
    return ("%s(table.unpack(stemma.json.decode %q))\n"):format(requests[i][1], json)
  end)))
  return function() return run_program(place, input, { "repl" }) end
end

---Gives the test kit's settings, and what starts the same as servers.
local function setting_of(row, folder, database)
  if database then
    local url = database:url("one")
    return { store = url, nodes = row.nodes }, function() return cluster.start(row.nodes, { path = PROGRAM }, url) end
  end
  local stores = row.store and { [row.store] = "sqlite:" .. folder.path .. "/store" }
  local config = stores and ("stores = { %s = %q }"):format(next(stores))
  return { data = folder.path .. "/data", stores = stores },
    function() return server.start { path = PROGRAM, config = config } end
end

---@param repeats integer Of a row whose unit is a request.
---@return bench.Way
local function outside(name, repeats, by)
  return { name = name, is_local = by == by_kit, run = function(row, n, timed)
    local folder <close> = files.scratch()
    local database <close> = row.nodes and postgresql.start(true)
    local settings, serve = setting_of(row, folder, database)
    local served <close> = by ~= by_kit and serve()
    local place = served and (row.nodes and served[1] or served)
    local node <close> = place and place:client() or new_node(settings)
    local count = row.once and 1 or repeats
    local made = row.prepare and row.prepare(node, n, count)
    local requests = shapes.list(count, function(i)
      return type(row.ask) == "function" and row.ask(n, i, folder.path, made) or row.ask
    end)
    local perform, answer = by(requests, place or node, folder), nil
    timed(function()
      answer = perform()
      local deadline = socket.gettime() + 30
      while row.done and not row.done(node, n, count, answer) do
        assert(socket.gettime() < deadline, "it had no effect")
        socket.sleep(0.001)
      end
    end)
    local shows = type(row.shows) == "function" and row.shows(n) or row.shows
    local text = type(answer) == "string" and answer or stemma.json.encode(answer)
    assert(row.done or text:find(shows, 1, true), ("the answer has no %s: %s"):format(shows, text:sub(1, 200)))
    return row.once and n or repeats
  end }
end

return {
  inside = { inside("durable", true), inside("memory", false) },
  outside = { outside("kit", 50, by_kit), outside("http", 50, by_http), outside("cli", 3, by_command),
    outside("repl", 50, by_repl) },
}
