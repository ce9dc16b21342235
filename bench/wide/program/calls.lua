-- The rows for the methods of `self`.
local shapes = require "shapes"

local list = shapes.list
local PEER = "/host/peer:1"
local FEW = 500 -- Units of work, where n is the size of what lies around it.

local function sum(n, term)
  local total = 0
  for i = 1, n do total = total + term(i) end
  return total
end

local function one_if(held) return held and 1 or 0 end
local function heard(self, n)
  self:wait(function() return (self.state.seen or 0) >= n end)
  return self.state.seen
end
local function requests(self, n, name, to)
  return list(n, function(i) return self:request(to or ("/host/peer:" .. i), name, i) end)
end
local function children(self, n) self:all(requests(self, n, "echo")) end
local function spawns(self, n, what, input) return list(n, function() return self:spawn(what, input) end) end
local function around(what) return function(self, n) self:call(PEER, what, n) end end

local function calls(self, n) return sum(n, function() return self:call(PEER, "echo", 1) end) end
local function few_calls(self) return calls(self, FEW) end

local function failures(self, futures, code)
  local outcomes = self:settle(futures)
  return sum(#outcomes, function(i) return one_if(outcomes[i].error.code == code) end)
end

local function ending(method, code)
  return function(self, n)
    local futures = spawns(self, n, "sleeper")
    for _, future in ipairs(futures) do self[method](self, future) end
    return failures(self, futures, code)
  end
end

local function undone(process)
  return function(self, n) return failures(self, { self:spawn(process, n) }, "no") * heard(self, n) end
end

-- A roll-up may lag by a second.
local function summary(self)
  self:sleep(2)
  return self:summary(self.path)
end

local function followers(self, n)
  return #self:all(list(n, function(i) return self:request("/host/peer:" .. i, "follow", self.path) end))
end

---@type bench.Call[]
return {
  { name = "call, one after another", work = calls },
  { name = "call, with timeouts", work = function(self, n)
    return sum(n, function() return self:call(PEER, "echo", 1, { timeout = "1h" }) end)
  end },
  { name = "call, failing", work = function(self, n)
    return sum(n, function() return one_if(select(2, pcall(self.call, self, PEER, "refuse")).code == "no") end)
  end },
  { name = "call, 20 levels down, on demand", n = 20, work = function(self, n)
    return sum(n, function(i) return self:call(self.path .. ("/peer:" .. i % 50):rep(20), "echo", 1) end)
  end },
  { name = "call, beside n timers", units = FEW, prepare = around("timers"), work = few_calls },
  { name = "call, beside n children", units = FEW, prepare = around("children"), work = few_calls },
  { name = "call, beside n faults", units = FEW, prepare = around("faults"), work = few_calls },
  { name = "call, beside n open requests", units = FEW, prepare = around("waiters"), n = 20, work = few_calls },
  { name = "call, beside n peers", units = FEW, work = few_calls, prepare = function(self, n)
    self:all(list(n, function(i) return self:request("/host/peer:x" .. i, "meet", PEER) end))
  end },
  { name = "request, all to one", work = function(self, n) return #self:all(requests(self, n, "echo", PEER)) end },
  { name = "request, each to a new child", work = function(self, n) return #self:all(requests(self, n, "echo")) end },
  { name = "request, all timing out", work = function(self, n)
    self:suspend(self:spawn("peer:1"))
    local function ask(i) return self:request(PEER, "echo", i, { timeout = shapes.scatter(i, n) }) end
    return failures(self, list(n, ask), "timeout")
  end },
  { name = "call, timing out behind n messages", units = FEW, n = 500,
    prepare = function(self, n)
      self:suspend(self:spawn("peer:1"))
      for _ = 1, n do self:send(PEER, "tick") end
    end,
    work = function(self)
      return failures(self, list(FEW, function() return self:request(PEER, "echo", 1, { timeout = 1 }) end), "timeout")
    end },
  { name = "call, in a deadlock of n", n = 20, work = function(self, n)
    local futures = list(n, function(i) return self:request("/peer:" .. i, "chase", "/peer:" .. i % n + 1) end)
    return math.max(table.unpack(self:all(futures)))
  end },
  { name = "request, through when:missing", work = function(self, n)
    return #self:all(list(n, function(i) return self:request("/host/gate/peer:" .. i, "echo", i) end))
  end },
  { name = "send, from n to one", work = function(self, n)
    for i = 1, n do self:send("/host/peer:" .. i, "greet", 10) end
    return heard(self, 10 * n) // 10
  end },
  { name = "send, past a full mailbox", n = 4, work = function(self, n)
    for i = 1, n do self:send("/host/peer:" .. i, "greet", 500) end
    return heard(self, 500 * n) // 500
  end },
  { name = "query, one after another", prepare = around("echo"), work = function(self, n)
    return sum(n, function() return 1 + self:query(PEER, "seen") end)
  end },
  { name = "send, all to one", n = 1500, work = function(self, n)
    for _ = 1, n do self:send(PEER, "tick") end
    self:call(PEER, "echo")
    return self:query(PEER, "seen")
  end },
  { name = "send, to itself", work = function(self, n)
    for _ = 1, n do self:send(self.path, "tick") end
    return heard(self, n)
  end },
  { name = "spawn, children", work = function(self, n) return #self:all(spawns(self, n, "quick", 1)) end },
  { name = "spawn, roots", work = function(self, n)
    return #self:all(list(n, function(i) return self:spawn("/quick:" .. i, i) end))
  end },
  { name = "spawn, placed anywhere", work = function(self, n)
    return #self:all(list(n, function(i) return self:spawn("quick", i, { place = "anywhere" }) end))
  end },
  { name = "spawn, a binary tree", work = function(self, n) return self:await(self:spawn("fork", n)) end },
  { name = "spawn, one name again", work = function(self, n)
    return sum(n, function() return self:await(self:spawn("quick:a", 1)) end)
  end },
  { name = "spawn, restarting", work = function(self, n)
    local function spawn() return self:spawn("failing", nil, { restart = { attempts = 1, backoff = 1 } }) end
    return failures(self, list(n, spawn), "no")
  end },
  { name = "await, newest first", work = function(self, n)
    local futures = spawns(self, n, "quick", 1)
    return sum(n, function(i) return self:await(futures[n + 1 - i]) end)
  end },
  { name = "await, paths", work = function(self, n)
    self:all(list(n, function(i) return self:spawn("/quick:" .. i, 1) end))
    return sum(n, function(i) return self:await("/quick:" .. i) end)
  end },
  { name = "all, one path n times", work = function(self, n)
    local path = self:spawn("peer:1").path
    self:send(path, "stop", 1)
    return #self:all(list(n, function() return path end))
  end },
  { name = "any, the last of n", work = function(self, n)
    local futures = spawns(self, n - 1, "sleeper")
    futures[n] = self:spawn("quick", 1)
    return (self:any(futures))
  end },
  { name = "any, beside n children", units = FEW, work = function(self)
    return sum(FEW, function() return self:any { self:request(PEER, "echo"), "/host/peer:2" } end)
  end, prepare = children },
  { name = "any, n times of two", work = function(self, n)
    local never = self:spawn("sleeper")
    return sum(n, function() return self:any { never, self:request(PEER, "echo") } - 1 end)
  end },
  { name = "settle, failures", work = function(self, n) return failures(self, spawns(self, n, "failing"), "no") end },
  { name = "map, 8 at a time", work = function(self, n)
    return #self:map(list(n, tostring), function(item) return self:spawn("quick", item) end, 8)
  end },
  { name = "map, half at a time", work = function(self, n)
    return #self:map(list(n, tostring), function(item) return self:request(PEER, "echo", item) end, n // 2)
  end },
  { name = "sleep, one after another", n = 50, work = function(self, n)
    local began = self:now()
    for _ = 1, n do self:sleep(1) end
    return math.floor(self:now() - began + 0.5)
  end },
  { name = "wait, timing out", n = 50, work = function(self, n)
    return sum(n, function() return one_if(not self:wait(function() return false end, 1)) end)
  end },
  { name = "wait, n waiters let go at once", n = 20, work = function(self, n)
    local futures = list(n, function() return self:request(PEER, "queue", 1) end)
    self:send(PEER, "tick")
    return #self:all(futures)
  end },
  { name = "wait, 100 steps that n waiters watch", n = 20, work = function(self, n)
    local futures = list(n, function() return self:request(PEER, "queue", 100) end)
    for _ = 1, 100 do self:send(PEER, "tick") end
    return #self:all(futures)
  end },
  { name = "call, beside n waiters", n = 20, units = FEW, work = few_calls,
    prepare = function(self, n) requests(self, n, "queue", PEER) end },
  { name = "after, due together", work = function(self, n)
    for _ = 1, n do self:after(1, "tick") end
    return heard(self, n)
  end },
  { name = "after, due out of order", n = 50, work = function(self, n)
    for i = 1, n do self:after(shapes.scatter(i, n), "tick") end
    return heard(self, n)
  end },
  { name = "every, n ticks", n = 50, work = function(self, n)
    local id = self:every(1, "tick")
    local ticks = heard(self, n)
    self:clear(id)
    return ticks
  end },
  { name = "every, n cron timers", work = function(self, n)
    for _ = 1, n do self:every({ cron = "0 9 29 2 *", zone = "Europe/Paris" }, "tick") end
    return heard(self, n)
  end },
  { name = "clear, out of order", work = function(self, n)
    local ids = list(n, function(i) return self:after(10 + i % 10, "tick") end)
    self:sleep(1)
    for i = 1, n do self:clear(ids[shapes.scatter(i, n)]) end
    return self:wait(function() return self.state.seen end, 60) and 0 or n
  end },
  { name = "finish, n children", work = function(self, n)
    local futures = spawns(self, n, "peer")
    for i = 1, n do self:send(futures[i], "stop", i) end
    return #self:all(futures)
  end },
  { name = "renew, n times", work = function(self, n)
    return self:await(self:spawn("phoenix", { lives = n, rows = 0 }))
  end },
  { name = "renew, 100 times with n rows", work = function(self, n)
    return self:await(self:spawn("phoenix", { lives = 100, rows = n })) * n // 100
  end },
  { name = "fail, with n undos", work = undone("saga") },
  { name = "undo, of n calls", work = undone("spender") },
  { name = "shield, around a call", work = function(self, n)
    return sum(n, function() return self:shield(function() return calls(self, 1) end) end)
  end },
  { name = "suspend, resume, n children", prepare = children, work = function(self, n)
    for i = 1, n do self:suspend("/host/peer:" .. i) end
    local futures = requests(self, n, "echo")
    for i = 1, n do self:resume("/host/peer:" .. i) end
    return #self:all(futures)
  end },
  { name = "cancel, n children", work = ending("cancel", "cancelled") },
  { name = "terminate, n children", work = ending("terminate", "terminated") },
  { name = "converse, hangup, n peers", work = function(self, n)
    local peers = list(n, function(i) return self:converse("/peer:" .. i) end)
    for i = 1, n do self:hangup(peers[shapes.scatter(i, n)]) end
    return #self:all(list(n, function(i) return self:request(peers[i], "echo", i) end))
  end },
  { name = "report, n children", prepare = children, work = function(self, n)
    self:all(requests(self, n, "gauge"))
    return summary(self).values.weight.count
  end },
  { name = "report, n times", work = function(self, n)
    for i = 1, n do self:call(PEER, "gauge", i) end
    return summary(self).values.weight.max
  end },
  { name = "count, one name", work = function(self, n)
    for _ = 1, n do self:count("sold") end
    return summary(self).counts.sold
  end },
  { name = "count, n names, a step each", n = 10, work = function(self, n)
    for i = 1, n do self:count("sold " .. i, calls(self, 1)) end
    return shapes.count(summary(self).counts)
  end },
  { name = "summary, of n children", units = FEW, prepare = around("gauges"), work = function(self, n)
    self:sleep(2)
    return sum(FEW, function() return self:summary(self.path).values.weight.count // n end)
  end },
  { name = "summary, through n hooks", work = function(self, n)
    self:all(list(n, function(i) return self:request("/host/gate:" .. i .. "/peer", "gauge", i) end))
    return summary(self).values.weight.count
  end },
  { name = "emit, n events", work = function(self, n)
    self:send(PEER, "shout", n)
    return heard(self, n)
  end },
  { name = "emit, to n observers", prepare = followers, work = function(self, n)
    self:emit("news")
    self:sleep(1)
    return sum(n, function(i) return self:query("/host/peer:" .. i, "seen") end)
  end },
  { name = "observe, n instances", prepare = children, work = function(self, n)
    for i = 1, n do self:observe("/host/peer:" .. i, { summary = 1 }) end
    return heard(self, n)
  end },
  { name = "observe, by n instances", prepare = children, work = followers },
  { name = "now", n = 2000, work = function(self, n) return sum(n, function() return one_if(self:now() > 0) end) end },
  { name = "uuid", n = 2000, work = function(self, n) return sum(n, function() return #self:uuid() // 36 end) end },
  { name = "log, with fields", work = function(self, n)
    return sum(n, function(i) return one_if(pcall(self.log, self, "info", "a line", { number = i })) end)
  end },
}
