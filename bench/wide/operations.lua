-- The rows for the operations. Each runs on a new node, where bench/wide/program is deployed.
local shapes = require "shapes"
local eventually = require("spec.support.server").eventually

---An operation's name and its positional arguments, but for the payload.
---@class bench.Request
---@field [integer] string|integer
---@field payload? any
---@field files? table<string, string> Of `deploy`.
---@field options? table<string, any>

---@class bench.Operation
---@field name string It begins with the operation.
---@field n? integer The small size; by default 100.
---@field prepare? fun(node: stemma.Client, n: integer, requests: integer): any Not timed. `ask` gets what it made.
---@field ask bench.Request|fun(n: integer, i: integer, scratch: string, made: any): bench.Request
---@field store? string The name of a further store.
---@field nodes? integer It runs on a cluster of so many.
---@field once? boolean It is asked once, and the unit is one of the n items. Otherwise the unit is a request.
---@field shows? string|fun(n: integer): string What the last answer must hold.
---@field done? fun(node: stemma.Client, n: integer, requests: integer, answer: any): any Timed; tried until it holds.

local ALL = { limit = 1000000 }

local function with_backlog(node, n)
  for i = 1, n do node:send("/queue:jobs", "job", "letter " .. i) end
end

---What is given back is ready again at once.
local function with_jobs(node, n)
  node:start("/queue:jobs", { backoff = 0 })
  with_backlog(node, n)
end

local function with_taken(node, n, requests)
  with_jobs(node, n + requests)
  local taken = node:take("/queue:jobs", { max = n + requests, lease = "1h" })
  return shapes.list(#taken, function(i) return taken[i].receipt end)
end

---Each has taken a message, and sent one.
local function with_transactions(node, n, requests)
  with_jobs(node, n + requests)
  return shapes.list(n + requests, function(i)
    local tx = node:begin { timeout = "1h" }
    node:take("/queue:jobs", { tx = tx })
    node:send("/queue:done", "job", i, { tx = tx })
    return tx
  end)
end

local function with_prepared(node, n, requests)
  for i, tx in ipairs(with_transactions(node, n, requests)) do node:prepare(tx, { xid = "xid" .. i }) end
end

local function having_sent(node, n)
  local tx = node:begin { timeout = "1h" }
  for i = 1, n do node:send("/queue:jobs", "job", i, { tx = tx }) end
  return { tx }
end

local function having_taken(node, n)
  with_jobs(node, n)
  local tx = node:begin { timeout = "1h" }
  assert(#node:take("/queue:jobs", { max = n, tx = tx }) == n)
  return { tx }
end

local function having(what)
  return function(node, n)
    node:call("/peer", what, n)
    node:call("/peer", "echo")
    -- A root begins only once the store has said that its path is free.
    if what == "roots" then eventually(function() return node:versions("sleeper")[1].live == n end) end
    node:list { limit = 1 } -- Has the store fold its log, as it soon would by itself.
  end
end

local function keeping(shape)
  return function(node, n) node:call("/peer", "keep", shapes.of[shape].make(n)) end
end

local function with_mail(node, n)
  node:call("/peer:busy", "echo")
  node:suspend("/peer:busy")
  having("mail")(node, n)
end

local function with_history(node, n)
  node:start("/veteran", n)
  eventually(function() return node:inspect("/veteran").steps > n end)
end

local function with_sleepers(node, n)
  node:start("/parent", n)
  eventually(function() return node:inspect("/parent").children == n end)
end

local function source(process, edition)
  return ('require("stemma").process("%s").on.edition = function() return %d end\n'):format(process, edition)
end

local function with_versions(node, n)
  for i = 1, n do node:deploy { ["app.lua"] = source("app", i) } end
end

local function many_files(n)
  local files = {}
  for i = 1, n do files["app" .. i .. ".lua"] = source("app" .. i, 1) end
  return files
end

local function many_modules(n)
  local files = { ["app.lua"] = source("app", 1) }
  for i = 1, n do
    files["lib/m" .. i .. ".lua"] = ("return { twice = function(x) return 2 * x + %d end }"):format(i)
    files["app.lua"] = files["app.lua"] .. ('require "lib.m%d"\n'):format(i)
  end
  return files
end

local function long_file(n)
  local function handler(i) return ("function app.on:h%d(x) self.state.x = x + %d end"):format(i, i) end
  local handlers = table.concat(shapes.list(n, handler), "\n")
  return { ["app.lua"] = 'local app = require("stemma").process("app")\n' .. handlers }
end

local function deploying(files) return function(n) return { "deploy", files = files(n) } end end

local function outdated(prepare)
  return function(node, n)
    prepare(node, n)
    local files = node:source("peer").files
    files["main.lua"] = files["main.lua"] .. "-- A change.\n"
    node:deploy(files)
  end
end

local function last(prefix) return function(n) return prefix .. n end end
local function status(path, wanted) return function(node) return node:inspect(path).status == wanted end end
local function seen(path) return function(node, n) return node:query(path, "seen") == n end end
local function none(wanted)
  return function(node) return #node:list("/parent", { status = wanted, limit = 1 }) == 0 end
end

local function of_each(operation) return function(_, i, _, made) return { operation, made[i] } end end
local function jobs(node) return node:queues("/queue:jobs")[1] or {} end
local function n_are_taken(node, n) return jobs(node).unfinished == n end
local function none_is_taken(node) return n_are_taken(node, 0) end

local function with_roots_to_drain(node, n)
  having("roots")(node, n)
  for _, each in ipairs(node:nodes()) do
    if not each.self then return { each.name } end
  end
end

---@type bench.Operation[]
local rows = {
  { name = "deploy, n files", n = 10, once = true, ask = deploying(many_files), shows = last("app") },
  { name = "deploy, n modules", n = 10, once = true, ask = deploying(many_modules), shows = "app.lua" },
  { name = "deploy, n handlers", once = true, ask = deploying(long_file), shows = "app.lua" },
  { name = "deploy, after n versions", n = 3, prepare = with_versions, shows = "app.lua",
    ask = function(_, i) return { "deploy", files = { ["app.lua"] = source("app", -i) } } end },
  { name = "versions, n", n = 3, once = true, prepare = with_versions, ask = { "versions", "app" }, shows = last("") },
  { name = "versions, beside n roots", prepare = having("roots"), ask = { "versions", "sleeper" }, shows = last("") },
  { name = "source, n modules", n = 10, once = true, ask = { "source", "app" }, shows = last("lib/m"),
    prepare = function(node, n) node:deploy(many_modules(n)) end },
  { name = "rollback, among n versions", n = 3, prepare = with_versions, shows = "app",
    ask = function(n, i) return { "rollback", "app", i % n + 1 } end },
  { name = "upgrade, n sleepers", once = true, prepare = outdated(having("roots")), ask = { "upgrade", "sleeper" },
    done = function(node, n) return node:inspect("/sleeper:" .. n).version == 2 end },
  { name = "upgrade, n steps", once = true, prepare = outdated(with_history), ask = { "upgrade", "veteran" },
    done = function(node) return node:inspect("/veteran").version == 2 end },
  { name = "start, beside n roots", prepare = having("roots"), ask = { "start", "sleeper" }, shows = "/sleeper:" },
  { name = "call, beside n roots", prepare = having("roots"), ask = { "call", "/peer", "echo", payload = "hello" },
    shows = "hello" },
  { name = "send, behind n messages", prepare = with_mail, ask = { "send", "/peer:busy", "tick" },
    done = function(node, n, sent) return node:inspect("/peer:busy").mail == n + sent end },
  { name = "query, past n messages", prepare = with_mail, ask = { "query", "/peer:busy", "seen" }, shows = "0" },
  { name = "query, n records", once = true, prepare = keeping("records"), ask = { "query", "/peer", "kept" },
    shows = last("né ") },
  { name = "result, among n records", prepare = having("records"), shows = last(""),
    ask = function(n) return { "result", "/quick:" .. n } end },
  { name = "list, all n", once = true, prepare = having("roots"), ask = { "list", options = ALL },
    shows = last("/sleeper:") },
  { name = "list, 10 of n", prepare = having("roots"), ask = { "list", options = { limit = 10 } },
    shows = "/sleeper:1" },
  { name = "list, 10 of n in memory only", prepare = having("ghosts"), ask = { "list", options = { limit = 10 } },
    shows = "/peer/peer:1" },
  { name = "list, one process among n", prepare = having("roots"), ask = { "list", options = { process = "peer" } },
    shows = "/peer" },
  { name = "list, one status among n", ask = { "list", options = { status = "suspended" } }, shows = "/sleeper:1",
    prepare = function(node, n)
      having("roots")(node, n)
      node:suspend("/sleeper:1")
    end },
  { name = "list, searching n", once = true, prepare = having("roots"), shows = last("/sleeper:"),
    ask = function(n) return { "list", options = { contains = "R:" .. n } } end },
  { name = "tree, n children", once = true, prepare = having("children"), ask = { "tree", "/peer", options = ALL },
    shows = last("peer:") },
  { name = "inspect, n records", once = true, prepare = keeping("records"), ask = { "inspect", "/peer" },
    shows = "né 1" },
  { name = "inspect, n keys", once = true, prepare = keeping("keys"), ask = { "inspect", "/peer" },
    shows = "customer" },
  { name = "inspect, with n timers", prepare = having("timers"), ask = { "inspect", "/peer" }, shows = last("") },
  { name = "inspect, with n messages", prepare = with_mail, ask = { "inspect", "/peer:busy" }, shows = last("") },
  { name = "why, n children", once = true, prepare = with_sleepers, ask = { "why", "/parent" }, shows = "sleep" },
  { name = "why, n waiters", n = 10, once = true, prepare = having("waiters"), ask = { "why", "/peer:busy" },
    shows = "main.lua" },
  { name = "why, a chain of n", n = 10, once = true, shows = "/link:",
    ask = function(n) return { "why", "/link:" .. n } end,
    prepare = function(node, n)
      node:start("/link:" .. n, n)
      eventually(function() return pcall(node.inspect, node, "/link:1") end)
    end },
  { name = "history, n steps", once = true, prepare = with_history, ask = { "history", "/veteran" }, shows = "reply" },
  { name = "summary, of n roots", ask = { "summary" }, shows = "sleeper", prepare = function(node, n)
    having("roots")(node, n)
    eventually(function() return node:summary().instances.total > n end)
  end },
  { name = "watch, n children", prepare = having("children"), ask = { "watch", "/peer" }, shows = "running" },
  { name = "logs, 10 of n", prepare = having("lines"), ask = { "logs", options = { limit = 10 } },
    shows = last("line ") },
  { name = "suspend, n children", once = true, prepare = with_sleepers, ask = { "suspend", "/parent" },
    done = none("running") },
  { name = "resume, n messages", once = true, prepare = with_mail, ask = { "resume", "/peer:busy" },
    done = seen("/peer:busy") },
  { name = "cancel, n children", once = true, prepare = with_sleepers, ask = { "cancel", "/parent" },
    done = status("/parent", "cancelled") },
  { name = "terminate, n children", once = true, prepare = with_sleepers, ask = { "terminate", "/parent" },
    done = none("live") },
  { name = "faults, n", once = true, prepare = having("faults"), ask = { "faults", "/peer" }, shows = "early" },
  { name = "redeliver, all n", once = true, ask = { "redeliver", "/peer" }, done = seen("/peer"),
    prepare = function(node, n)
      having("faults")(node, n)
      node:call("/peer", "keep", true)
    end },
  { name = "statistics, beside n roots", prepare = having("roots"), ask = { "statistics" }, shows = "steps" },
  { name = "whoami", n = 1, ask = { "whoami" }, shows = "admin" },
  { name = "token, after n", n = 3, ask = { "token", options = { role = "read" } },
    done = function(node, n, made) return #node:token("list") == n + made end,
    prepare = function(node, n)
      for _ = 1, n do node:token { role = "read" } end
    end },
  { name = "nodes", n = 1, ask = { "nodes" }, shows = "up" },
  { name = "take, all n", n = 30, once = true, prepare = with_backlog, shows = last("letter "),
    ask = function(n) return { "take", "/queue:jobs", options = { max = n } } end },
  { name = "peek, 1 of n", n = 30, prepare = with_backlog, shows = "letter 1",
    ask = { "peek", "/queue:jobs", options = { max = 1 } } },
  { name = "purge, all n", n = 30, once = true, prepare = with_backlog, shows = last(""),
    ask = { "purge", "/queue:jobs" } },
  { name = "queues, with n messages", n = 30, prepare = with_backlog, ask = { "queues" }, shows = last("") },
  { name = "configure, with n messages", n = 30, prepare = with_backlog, shows = "77",
    ask = { "configure", "/queue:jobs", payload = { max_attempts = 77 } } },
  { name = "ack, beside n taken", n = 10, prepare = with_taken, ask = of_each("ack"), done = n_are_taken },
  { name = "nack, beside n taken", n = 10, prepare = with_taken, ask = of_each("nack"), done = n_are_taken },
  { name = "begin, beside n open", n = 10, prepare = with_transactions, ask = { "begin" },
    done = function(node, _, _, answer) return pcall(node.abort, node, answer:match("([%w-]+)%W*$")) end },
  { name = "commit, beside n open", n = 10, prepare = with_transactions, ask = of_each("commit"),
    done = n_are_taken },
  { name = "commit, n sent", n = 30, once = true, prepare = having_sent, ask = of_each("commit"),
    done = function(node, n) return jobs(node).depth == n end },
  { name = "commit, n taken", n = 10, once = true, prepare = having_taken, ask = of_each("commit"),
    done = none_is_taken },
  { name = "abort, beside n open", n = 10, prepare = with_transactions, ask = of_each("abort"), done = n_are_taken },
  { name = "abort, n taken", n = 10, once = true, prepare = having_taken, ask = of_each("abort"),
    done = none_is_taken },
  { name = "prepare, beside n open", n = 10, prepare = with_transactions,
    ask = function(_, i, _, made) return { "prepare", made[i], options = { xid = "xid" .. i } } end,
    done = function(node, _, requests) return pcall(node.abort, node, { xid = "xid" .. requests }) end },
  { name = "recover, all n", n = 10, once = true, prepare = with_prepared, ask = { "recover" }, shows = last("xid") },
  { name = "forget, beside n prepared", n = 10, prepare = with_prepared,
    ask = function(_, i) return { "forget", "xid" .. i } end, done = n_are_taken },
  { name = "move, n children", once = true, store = "archive", prepare = with_sleepers, shows = "archive",
    ask = { "move", "/parent", options = { store = "archive" } } },
  { name = "move, n messages", n = 30, once = true, store = "archive", prepare = with_backlog, shows = "archive",
    ask = { "move", "/queue:jobs", options = { store = "archive" } } },
  { name = "drain, half of n roots", once = true, nodes = 2, prepare = with_roots_to_drain, ask = of_each("drain"),
    done = function(node)
      local both = node:nodes()
      return both[1].partitions == 0 or both[2].partitions == 0
    end },
  { name = "backup, n roots", once = true, prepare = having("roots"), shows = "copy",
    ask = function(_, _, scratch) return { "backup", scratch .. "/copy" } end },
}

local SHOWS = { records = last("né "), floats = "1.414", keys = last("number/"), nests = "below", text = "café" }
for _, shape in ipairs { "records", "floats", "keys", "nests", "text" } do
  rows[#rows + 1] = { name = "call, carrying " .. shape, n = 500, once = true, shows = SHOWS[shape],
    ask = function(n) return { "call", "/peer", "echo", payload = shapes.of[shape].make(n) } end }
end

return rows
