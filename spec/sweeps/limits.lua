-- Each stated limit: a size that is just `within` it, one `far` above, the `code` of that refusal, and how to try a
-- size. Without a code, it is passed with no refusal.
local stemma = require "stemma"

local MiB = 1 << 20

-- A handler's body, which has the size as `n`.
local function script(body)
  return function(node, n)
    node:deploy { ["case.lua"] = [[
      local stemma = require "stemma"
      local function nest(n) local t = {} for _ = 2, n do t = { t } end return t end
      local case = stemma.process("case", { on_demand = true })
      function case.when:unknown() end
      function case.on:try(n) ]] .. body .. " end" }
    return node:call("/case", "try", n)
  end
end

local function nest(n)
  local t = {}
  for _ = 2, n do t = { t } end
  return t
end

local function selector(make)
  return function(node, n) node:take("/queue:q", { selector = make(n) }) end
end

local function joined(n, format, between)
  local all = {}
  for i = 1, n do all[i] = format:format(i) end
  return table.concat(all, between)
end

local function in_transaction(bytes)
  return function(node, n)
    local tx, payload = node:begin(), ("x"):rep(bytes)
    for _ = 1, n do node:send("/queue:q", "a", payload, { tx = tx }) end
    node:commit(tx)
    assert(node:inspect("/queue:q").state.depth == n)
  end
end

local function case(within, far, code, try, limits)
  return { within = within, far = far, code = code, try = try, limits = limits }
end

return {
  ["message_bytes from a client"] = case(16 * MiB - 5, 200 * MiB, "limit", function(node, n)
    node:call("/echo", "echo", ("x"):rep(n))
  end),
  ["message_bytes from a script"] = case(16 * MiB - 5, 200 * MiB, "limit", script [[
    self:send("/echo", "echo", ("x"):rep(n))]]),
  ["message_bytes in a reply"] = case(16 * MiB - 5, 200 * MiB, "limit", script "return ('x'):rep(n)"),
  ["message_bytes in an error"] = case(15 * MiB, 200 * MiB, "limit", function(node, n)
    local _, err = pcall(script "error { code = 'big', text = ('x'):rep(n) }", node, n)
    if err.code ~= "big" then error(err) end
  end),
  ["message_bytes in headers"] = case(60000, 200 * MiB, "limit", function(node, n)
    node:send("/queue:q", "a", nil, { headers = { a = ("x"):rep(n) } })
  end),
  ["message_levels from a client"] = case(100, 1e6, "limit", function(node, n) node:call("/echo", "echo", nest(n)) end),
  ["message_levels from a script"] = case(100, 1e6, "limit", script "return nest(n)"),
  ["message_levels in JSON"] = case(100, 5e7, "limit", script "stemma.json.decode(('['):rep(n) .. (']'):rep(n))"),
  ["message_levels, which do not bind the state"] = case(100, 2e5, nil, function(node, n)
    script "self.state.deep = nest(n)" (node, n)
    node:restart()
    assert(node:inspect("/case").state.deep)
  end),
  path_segments = case(64, 1e7, "limit", function(node, n) node:call(("/echo"):rep(n), "echo") end),
  ["the bytes of a path"] = case(16384, 1e8, "limit", function(node, n)
    node:call("/echo:" .. ("x"):rep(n - 6), "echo")
  end),
  ["the bytes of an id"] = case(5000, 1e8, "limit", script "self:spawn(stemma.path('case', (' '):rep(n)))"),
  ["the name of a process"] = case(255, 1e8, "limit", function(_, n) stemma.path(("x"):rep(n), "id") end),
  ["the name of a client's message"] = case(255, 1e7, "bad_value", function(node, n)
    node:send("/echo", ("x"):rep(n))
  end),
  ["the name of a script's message"] = case(255, 1e8, "limit", script "self:send('/case', ('x'):rep(n))"),
  step_time = case(1e6, 1e15, "limit", script "for _ = 1, n do end", { step_time = "500ms" }),
  step_bytes = case(500, 1e6, "limit", script [[
    local all, text = {}, ("x"):rep(1 << 20)
    for i = 1, n do all[i] = text .. i end]]),
  mailbox = case(100000, 300000, "full", function(node, n)
    node:suspend(node:start("/echo:" .. n))
    script "local to = '/echo:' .. n for _ = 2, n do self:send(to, 'echo') end" (node, n)
    node:send("/echo:" .. n, "echo")
  end),
  fault_keep = case(29, 3000, "gone", function(node, days)
    node:send("/echo", "unheard")
    node:advance(days * 86400)
    if not node:faults()[1] then error { code = "gone" } end
  end),
  resident = case(100, 10000, nil, script [[
    local paths = {}
    for i = 1, 2 * n do paths[i] = "/echo:" .. i % n end
    self:map(paths, function(path) return self:request(path, "echo") end, 100)]], { resident = 100 }),
  ["the values of a report"] = case(100, 1e6, "limit", script [[
    local values = {}
    for i = 1, n do values["v" .. i] = i end
    self:report(values)]]),
  ["a reported text"] = case(255, 1e8, "bad_value", script "self:report { a = ('x'):rep(n) }"),
  ["the names that a roll-up tells apart"] = case(1000, 1e5, nil, function(node, n)
    script "for i = 1, n do self:count(n .. ' ' .. i) end" (node, n)
    local names, total = 0, 0
    for _, count in pairs(node:summary("/case").counts) do names, total = names + 1, total + count end
    assert(names <= 1001 and total >= n, names)
  end),
  ["the bytes of a selector"] = case(16384, 1e7, "bad_value", selector(function(n)
    return "a = '" .. ("x"):rep(n - 6) .. "'"
  end)),
  ["the levels of a selector"] = case(30, 8000, "bad_value", selector(function(n)
    return ("("):rep(n) .. "a" .. (")"):rep(n)
  end)),
  ["the headers of a selector"] = case(64, 1500, "bad_value", selector(function(n)
    return joined(n, "h%d", " OR ")
  end)),
  ["the patterns of a selector"] = case(64, 800, "bad_value", selector(function(n)
    return joined(n, "a LIKE '%d%%'", " OR ")
  end)),
  ["a selector's pattern"] = case(255, 16000, "bad_value", selector(function(n)
    return "a LIKE '" .. ("_"):rep(n) .. "'"
  end)),
  ["the bytes of a transaction"] = case(8, 1000, "limit", in_transaction(16 * MiB - 999)),
  ["the messages of a transaction"] = case(1e5, 1e9, "limit", in_transaction(0)),
  ["an idempotency key"] = case(1024, 1e7, "bad_value", function(node, n)
    node:call("/echo", "echo", 1, { idempotency_key = ("k"):rep(n) })
  end),
  ["the name of a token"] = case(200, 1e7, "bad_value", function(node, n)
    node:token { role = "read", name = ("x"):rep(n) }
  end),
  ["the years of a duration"] = case(9999, 1e15, "bad_value", script "self:after(n * 365.25 * 86400, 'never')"),
  ["the year of a time"] = case(9999, 1e15, "bad_value", script "stemma.time.add('2000-01-01', { years = n - 2000 })"),
  ["the size of a page"] = case(1e6, 1e18, "bad_value", function(node, n) node:list("/", { limit = n }) end),
}
