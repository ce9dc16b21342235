-- Whatever befalls queues and their consumers, each message is consumed once or is a dead letter.
local files = require "spec.support.files"
local modes = require "spec.support.modes"
local testing = require "stemma.testing"

local SCRIPT = [[
  local worker = stemma.process("worker")
  function worker:run(input)
    self:subscribe(input.path, { selector = input.selector, prefetch = input.prefetch })
    self:wait(function() return false end)
  end
  function worker.on:job(job)
    if job.sleep > 0 then self:sleep(job.sleep) end
    if self.message.attempt <= job.fails then error { code = "not_now" } end
    self:send("/trace", "note", job.n)
  end
  function worker.on:leave(path) self:unsubscribe(path) end
]]
local QUEUES = {
  ["/queue:a"] = { max_attempts = 2 },
  ["/queue:b"] = { max_messages = 3, when_full = "drop_oldest", max_active = 1 },
  ["/topic:t/queue:c"] = { prefetch = 3, backoff = 0 },
}
local PATHS = { "/queue:a", "/queue:b", "/topic:t/queue:c" }

local function one_of(list) return list[math.random(#list)] end

local function play(node)
  local sent, consumed, workers = 0, {}, {}
  local function put()
    local path = one_of(PATHS):gsub("/queue:c", "")
    sent = sent + 1
    node:send(path, "job", { n = sent, sleep = math.random(0, 2), fails = math.random(0, 5) // 2 },
      { headers = { odd = sent % 2 == 1 }, ttl = one_of { 2, 1000, 1000 } })
  end
  local function take()
    local tx = math.random(2) == 1 and node:begin() or nil
    local ok, taken = pcall(node.take, node, one_of(PATHS), { max = 3, lease = 3, tx = tx })
    local commits, acked = math.random(2) == 1, {}
    for _, job in ipairs(ok and taken or {}) do
      local verdict = one_of { "ack", "ack", "nack", "leave" }
      if verdict == "ack" then node:ack(job.receipt, nil, { tx = tx }) end
      if verdict == "nack" then node:nack(job.receipt, { tx = tx }) end
      if verdict == "ack" or verdict == "leave" and tx then table.insert(acked, job.payload.n) end
    end
    if tx then node[commits and "commit" or "abort"](node, tx) end
    if commits or not tx then table.move(acked, 1, #acked, #consumed + 1, consumed) end
  end
  local function hire()
    local input = { path = one_of(PATHS), selector = one_of { "", "odd" }, prefetch = math.random(3) }
    table.insert(workers, { node:start("worker", input), input.path })
  end
  local function dismiss()
    local worker = table.remove(workers, 1)
    if not worker then return end
    if math.random(2) == 1 then node:send(worker[1], "leave", worker[2]) end
    node[one_of { "cancel", "terminate" }](node, worker[1])
  end
  for _, path in ipairs(PATHS) do node:start(path, QUEUES[path]) end
  local moves = {
    put, put, put, put, take, hire, dismiss,
    function() node:advance(math.random(3)) end,
    function() node[one_of { "suspend", "resume", "resume" }](node, one_of(PATHS)) end,
    function() if math.random(3) == 1 then node:restart() end end,
  }
  for _ = 1, 400 do one_of(moves)() end
  for _, worker in ipairs(workers) do node:terminate(worker[1]) end
  for _, path in ipairs(PATHS) do node:terminate(path) end
  for _, n in ipairs(node:notes()) do table.insert(consumed, n) end
  for _, letter in ipairs(node:peek("/queue:dead", { max = 1000 })) do table.insert(consumed, letter.payload.n) end
  table.sort(consumed)
  return sent, consumed
end

modes.describe_uncrashed("queues under random operations", function(deploy)
  it("lose and double nothing", function()
    for seed = 1, 3 do
      math.randomseed(seed)
      local sent, accounted = play(deploy(SCRIPT))
      assert.are.same(modes.sequence(sent), accounted, "seed " .. seed)
    end
  end)
end)

describe("a consumer that returns a transaction", function()
  it("takes its message, changes rows and sends, all or nothing", function()
    local folder <close> = files.scratch()
    local node <close> = testing.new { databases = { db = "sqlite:" .. folder.path .. "/db" } }
    node:deploy { ["clerk.lua"] = [[
      local clerk = require("stemma").process("clerk")
      function clerk.on:open()
        self:transact(function(tx) tx:exec("db", "create table entries (n integer)") end)
        self:subscribe("/queue:in")
      end
      function clerk.on:enter(n)
        return self:transact(function(tx)
          tx:exec("db", "insert into entries values ($1)", n)
          self:send("/queue:out", "entered", self.message.attempt)
          if self.message.attempt == 1 then error { code = "not_now" } end
          return #tx:query("db", "select n from entries")
        end)
      end]] }
    node:call(node:start("/clerk"), "open")
    assert.are.equal(1, node:call("/queue:in", "enter", 7))
    node:restart()
    local out = node:peek("/queue:out")
    assert.are.same({ 1, 2, 0 }, { #out, out[1].payload, node:inspect("/queue:in").state.depth })
  end)
end)
