-- Queues and topics, with instances as their consumers.
local consumers = require "spec.support.consumers"
local modes = require "spec.support.modes"

local SCRIPT, JOBS, dead, payloads = consumers.SCRIPT, "/queue:jobs", consumers.dead, consumers.payloads

local function put(node, ...)
  for _, job in ipairs { ... } do node:send(JOBS, "job", job) end
end

modes.describe("a queue", function(deploy)
  it("keeps its order through a back-off and a crash, and each message takes effect once", function()
    local node = deploy(SCRIPT)
    put(node, 1, { n = 2, fails = 1 }, 3, { n = 4, sleep = 5 }, 5)
    node:start("/worker", {})
    node:advance("900ms")
    assert.are.equal("1@1", node:query("/worker", "done"))
    node:advance(2)
    node:restart()
    node:advance(10)
    assert.are.equal("1@1 2@2 3@1 4@1 5@1", node:query("/worker", "done"))
    assert.are.equal("", dead(node))
    assert.are.equal(0, node:state(JOBS).depth)
  end)

  for _, case in ipairs { "a new instance", "a new instance after a crash", "a backup" } do
    it("keeps its order through a back-off when its consumer is replaced by " .. case, function()
      local node = deploy(SCRIPT)
      node:start(JOBS, { max_active = 1, backoff = 20 })
      node:start("/worker:a", {})
      if case == "a backup" then node:start("/worker:b", {}) end
      put(node, { n = 1, fails = 1 }, 2, 3)
      node:terminate("/worker:a")
      if case:find("crash") then node:restart() end
      if case ~= "a backup" then node:start("/worker:b", {}) end
      node:advance(21)
      assert.are.equal("1@2 2@1 3@1", node:query("/worker:b", "done"))
    end)
  end

  for when, delay in pairs { ["the handler"] = 1, ["the back-off"] = 10 } do
    it("keeps its order when its consumer subscribes again during " .. when, function()
      local node = deploy(SCRIPT .. [[
        function main:run(delay)
          self:subscribe("/queue:jobs")
          self:sleep(delay)
          self:unsubscribe("/queue:jobs")
          self:subscribe("/queue:jobs")
          self:sleep(60)
          return self.state.done
        end
        function main.on:job(n)
          if n == 1 and self.message.attempt == 1 then
            self:sleep(5)
            error { code = "not_now" }
          end
          self.state.done = (self.state.done or "") .. n
        end]])
      node:start(JOBS, { backoff = 20 })
      put(node, 1, 2, 3)
      assert.are.equal("123", node:start("/main", delay, { wait = true }))
    end)
  end

  it("holds back only a taker whom the message that a consumer left resting would suit", function()
    local node = deploy(SCRIPT)
    node:start("/worker", {})
    node:send(JOBS, "job", { n = 1, fails = 1 }, { headers = { n = 1 } })
    node:send(JOBS, "job", 2, { headers = { n = 2 } })
    node:terminate("/worker")
    assert.are.same({ {}, {} }, { node:take(JOBS), node:take(JOBS, { selector = "n > 0" }) })
    assert.are.same({ 2 }, payloads(node:take(JOBS, { selector = "n > 1" })))
  end)

  it("doubles the back-off, gives a caller the last error, and takes its dead letter again", function()
    local node = deploy(SCRIPT)
    node:start("/worker", {})
    assert.are.equal("not_now", node:error_of("result", node:ask(JOBS, "job", { n = 1, fails = 5 })).code)
    assert.are.equal(1 + 2 + 4 + 8, node:elapsed())
    assert.are.same({ origin = JOBS, reason = "attempts" }, node:peek("/queue:dead")[1].headers)
    node:terminate("/worker")
    assert.are.equal("not_found", node:error_of("redeliver", "/queue:dead", 7).code)
    assert.are.equal(1, node:redeliver("/queue:dead", node:peek("/queue:dead")[1].id))
    assert.are.same({ {}, "" }, { node:peek(JOBS)[1].headers, dead(node) })
  end)

  it("tells a handler of its message and producer", function()
    local node = deploy(SCRIPT .. [[
      function main:run() return self:call("/queue:jobs", "look", nil, { headers = { to = "ada", n = 2 } }) end]])
    node:start("/worker", {})
    local seen = node:main()
    assert.are.equal("integer", math.type(seen.message.id))
    seen.message.id = nil
    assert.are.same({ attempt = 1, headers = { to = "ada", n = 2 }, source = JOBS }, seen.message)
    assert.are.equal("/main", seen.sender)
    assert.are.same({}, node:call("/worker", "look"))
  end)

  it("gives a backup what the active consumer had not finished, in order", function()
    local node = deploy(SCRIPT)
    node:start(JOBS, { max_active = 1, max_backup = 1 })
    node:start("/worker:a", { prefetch = 2 })
    node:start("/worker:b", {})
    assert.are.equal("full", node:error_of("start", "/worker:c", {}, { wait = true }).code)
    assert.are.equal("full", node:error_of("take", JOBS).code)
    put(node, { n = 1, sleep = 5 }, 2, 3)
    node:cancel("/worker:a")
    node:advance(6)
    assert.are.equal("1@2 2@1 3@1", node:query("/worker:b", "done"))
  end)

  it("takes back at `unsubscribe` what has not begun", function()
    local node = deploy(SCRIPT)
    node:send(JOBS, "leave", JOBS)
    put(node, 1, 2)
    node:start("/worker", { prefetch = 10 })
    assert.are.same({ "", { 1, 2 } }, { node:query("/worker", "done"), payloads(node:peek(JOBS)) })
    assert.are.equal(0, node:state(JOBS).consumers)
  end)

  it("expires messages anywhere in its backlog, and never runs a call that has timed out", function()
    local node = deploy(SCRIPT)
    put(node, 1)
    node:send(JOBS, "job", 2, { ttl = 5 })
    local err = node:error_of("result", node:ask(JOBS, "job", 3, { timeout = 8 }))
    assert.are.same({ "timeout", false }, { err.code, err.begun })
    node:advance(1)
    assert.are.equal("2 expired, 3 expired", dead(node))
    node:start("/worker", {})
    assert.are.equal("1@1", node:query("/worker", "done"))
  end)

  it("leaves all that it held in the dead letters when it is terminated, and its path makes a new one", function()
    local node = deploy(SCRIPT)
    node:start("/worker", { prefetch = 2 })
    put(node, { n = 1, sleep = 5 }, 2)
    local caller = node:ask(JOBS, "job", 3)
    node:terminate(JOBS)
    assert.are.equal("ended", node:error_of("result", caller).code)
    assert.are.equal("not_found", node:error_of("inspect", JOBS).code)
    put(node, 4)
    node:advance(10)
    assert.are.equal("1 terminated, 2 terminated, 3 terminated", dead(node))
    assert.are.same({ "1@1", { 4 } }, { node:query("/worker", "done"), payloads(node:peek(JOBS)) })
  end)

  it("that is temporary ends with its owner, and loses nothing that comes later", function()
    local node = deploy [[
      local owner = stemma.process("owner")
      function owner:run()
        local queue = self:spawn("queue")
        self:send(queue, "job", 1)
        return queue.path
      end
      function main:run() self:send(self:await(self:spawn("owner")), "job", 2) end]]
    node:main()
    assert.are.equal("1 terminated, 2 terminated", dead(node))
  end)

  it("that was made by use goes when idle, unless it has been configured", function()
    local node = deploy(SCRIPT)
    put(node, 1)
    node:configure("/queue:kept", { prefetch = 3 })
    node:advance("1h")
    node:ack(node:take(JOBS)[1].receipt)
    node:advance("9m")
    assert.are.equal("running", node:status(JOBS))
    node:advance("2m")
    assert.are.equal("not_found", node:error_of("inspect", JOBS).code)
    assert.are.equal(3, node:state("/queue:kept").properties.prefetch)
  end)

  it("takes in but gives out nothing while it is suspended", function()
    local node = deploy(SCRIPT)
    node:start("/worker", {})
    node:suspend(JOBS)
    put(node, 1)
    assert.are.same({ "", {} }, { node:query("/worker", "done"), node:take(JOBS) })
    node:resume(JOBS)
    assert.are.equal("1@1", node:query("/worker", "done"))
  end)

  it("slows a producer while it is full", function()
    local node = deploy(SCRIPT .. [[
      function main:run()
        for n = 1, 9 do
          self.state.sent = n
          self:send("/queue:jobs", "job", n)
          self:sleep("1ms")
        end
      end]])
    node:start(JOBS, { max_messages = 2 })
    node:start("/main")
    node:advance(5)
    assert.are.same({ 2, 3 }, { node:state(JOBS).depth, node:state("/main").sent })
    assert.are.equal("queue", node:why("/main").cause.kind)
    assert.are.equal("stuck", node:error_of("send", JOBS, "job", 0).code)
    node:start("/worker", {})
    node:result("/main")
    assert.matches("^1@1 2@1 3@1 .*8@1 9@1$", node:query("/worker", "done"))
  end)

  it("never holds its own consumer", function()
    local node = deploy [[
      function main:run()
        self.state.done = 0
        self:subscribe("/queue:jobs")
        self:send("/queue:jobs", "split", 3)
        self:wait(function() return self.state.done == 15 end)
        return self.state.done
      end
      function main.on:split(n)
        for _ = 1, n > 0 and 2 or 0 do self:send("/queue:jobs", "split", n - 1) end
        self:sleep(1)
        self.state.done = self.state.done + 1
      end]]
    node:start(JOBS, { max_messages = 1 })
    assert.are.equal(15, node:main())
  end)

  it("refuses past its limits, and keeps what nobody could be told of", function()
    local node = deploy [[
      function main:run() self:send("/queue:jobs", "job", "second") end]]
    node:start(JOBS, { max_producers = 1, max_message_bytes = 20, max_bytes = 12, when_full = "refuse",
      dead_letter = "/queue:lost" })
    put(node, "first")
    node:main()
    assert.matches("max_message_bytes", node:error_of("send", JOBS, "job", ("x"):rep(30)).message)
    assert.are.equal("full", node:error_of("send", JOBS, "job", "1234567").code)
    assert.are.equal("second full", dead(node, "/queue:lost"))
    node:configure(JOBS, { dead_letter = false, when_full = "drop_oldest" })
    put(node, "1234567")
    assert.are.same({ { "1234567" }, 1 }, { payloads(node:peek(JOBS)), node:state(JOBS).discarded })
  end)
end)

modes.describe("a topic", function(deploy)
  it("gives each subscriber of the moment what it selects, and a queue under it also the rest", function()
    local node = deploy(SCRIPT)
    local function publish(n) node:send("/topic:t", "job", n, { headers = { odd = n % 2 == 1 } }) end
    node:start("/topic:t/queue:odd", { selector = "odd" })
    assert.are.equal("exists", node:error_of("start", "/topic:t/queue:odd").code)
    publish(1)
    node:start("/worker:all", { path = "/topic:t" })
    node:start("/worker:even", { path = "/topic:t", selector = "NOT odd" })
    publish(2)
    publish(3)
    node:terminate("/worker:all")
    node:terminate("/worker:even")
    node:advance("1h")
    publish(5)
    assert.are.same({ "2@1 3@1", "2@1" }, { node:query("/worker:all", "done"), node:query("/worker:even", "done") })
    assert.are.same({ 1, 3, 5 }, payloads(node:peek("/topic:t/queue:odd")))
    assert.are.equal("/topic:t/queue:odd", node:tree("/topic:t").children[1].path)
    node:terminate("/topic:t")
    assert.are.equal("1 terminated, 3 terminated, 5 terminated", dead(node))
  end)

  it("keeps its mail while it is suspended, and leaves a failure among its subscriber's faults", function()
    local node = deploy(SCRIPT)
    node:start("/worker", { path = "/topic:t" })
    node:suspend("/topic:t")
    node:send("/topic:t", "job", { n = 1, fails = 1 })
    assert.are.same({}, node:faults())
    node:resume("/topic:t")
    assert.are.same({ n = 1, fails = 1 }, node:faults()[1].payload)
    assert.are.equal("refused", node:error_of("call", "/topic:t", "job").code)
  end)
end)

modes.describe_once("the broker", function(deploy)
  it("finds a rare match in a long backlog, also after a restart, and keeps the rest in order", function()
    local node = deploy(SCRIPT .. [[
      function main:run()
        for n = 1, 100000 do self:send("/queue:jobs", "job", n, { headers = { kind = "video" } }) end
      end]])
    local function image(n) node:send(JOBS, "job", n, { headers = { kind = "image" } }) end
    node:main()
    image(0)
    node:start("/worker", { selector = "kind = 'image'" })
    node:restart()
    image(-1)
    assert.are.equal("0@1 -1@1", node:query("/worker", "done"))
    assert.are.same(modes.sequence(3000), payloads(node:take(JOBS, { max = 3000 })))
    node:terminate(JOBS)
    assert.are.equal(100000, node:state("/queue:dead").depth)
    assert.are.same(modes.sequence(3), payloads(node:peek("/queue:dead", { max = 3 })))
    assert.are.equal(100000, node:redeliver("/queue:dead"))
    assert.are.equal(100000, node:purge(JOBS))
    node:restart()
    assert.are.same({}, node:take(JOBS))
  end)

  it("forgets a memory-only queue at a restart, and tells its callers", function()
    local node = deploy()
    node:start(JOBS, { durable = false })
    local caller = node:ask(JOBS, "job", 1)
    assert.is_false(node:inspect(JOBS).durable)
    node:restart()
    assert.are.equal("ended", node:error_of("result", caller).code)
    assert.are.same({}, node:peek(JOBS))
  end)

  it("takes a message back from a consumer that a restart has lost", function()
    local node = deploy(SCRIPT .. [[
      function main:run() self:await(self:spawn("worker", {}, { durable = false })) end]])
    node:start("/main")
    put(node, { n = 1, sleep = 5 })
    node:restart()
    assert.are.same({ 0, 1 }, { node:state(JOBS).consumers, node:take(JOBS)[1].payload.n })
  end)

  it("shows queues as instances, but not as versions", function()
    local node = deploy()
    put(node, 1)
    assert.are.equal(JOBS, node:list({ process = "queue" })[1].path)
    assert.are.equal(1, node:summary().instances.by_process.queue)
    for _, version in ipairs(node:versions()) do assert.are_not.equal("queue", version.process) end
    assert.are.equal("refused", node:error_of("source", "queue").code)
    assert.matches("built in", node:error_of("script", [[stemma.process("queue")]]).message)
  end)

  it("names what is wrong with a property, selector or option", function()
    local node = deploy [[
      function main:run()
        return {
          raised(self.spawn, self, "queue", { max_mesages = 1 }).code,
          raised(self.subscribe, self, "/main").code,
          raised(self.send, self, "/main", "x", 1, { ttl = 1 }).code,
          raised(self.send, self, "/queue:a", "x", 1, { headers = { a = {} } }).code,
        }
      end]]
    assert.are.same({ "bad_value", "bad_value", "bad_value", "bad_value" }, node:main())
    for name, value in pairs { prefetch = 0, when_full = "burst", dead_letter = "/main", selector = "a = 1" } do
      local err = node:error_of("start", JOBS, { [name] = value })
      assert.are.same({ "bad_value", name }, { err.code, err.message:match(name) })
    end
    assert.are.equal("bad_value", node:error_of("take", JOBS, { selector = "a >" }).code)
    assert.are.equal("bad_value", node:error_of("take", "/main").code)
    assert.are.equal("refused", node:error_of("configure", JOBS, { durable = false }).code)
  end)
end)
