local modes = require "spec.support.modes"

modes.describe("an instance", function(deploy)
  it("begins with an empty state of its own", function()
    local node = deploy [[ function main.on:set(key) self.state[key] = true end ]]
    node:start("/main:a")
    node:start("/main:b")
    node:call("/main:a", "set", "mine")
    assert.are.same({ mine = true }, node:state("/main:a"))
    assert.are.same({}, node:state("/main:b"))
  end)

  it("runs init, then run, then its first message", function()
    local node = deploy [[
      local child = stemma.process("child")
      function child:init(input) self.state = { "init " .. input } end
      function child:run(input)
        table.insert(self.state, "run " .. input)
        self:sleep("1d")
      end
      function child.on:seen() return self.state end
      function main:run() return self:call(self:spawn("child", "x"), "seen") end
    ]]
    assert.are.same({ "init x", "run x" }, node:main())
  end)

  it("stalls if init waits", function()
    local node = deploy [[ function main:init() self:sleep(1) end ]]
    local seen = node:inspect(node:start("/main"))
    assert.are.equal("stalled", seen.status)
    assert.matches("script.lua:1", seen.error.message, 1, true)
  end)

  it("completes with what run returns", function()
    local node = deploy [[ function main:run(input) return input end ]]
    assert.are.same({ n = 1 }, node:start("/main:table", { n = 1 }, { wait = "1s" }))
    assert.is_false(node:result(node:start("/main:false", false)))
    assert.is_nil(node:result(node:start("/main:nil")))
    local seen = node:inspect("/main:table")
    assert.are.same({ "completed", { n = 1 } }, { seen.status, seen.result })
  end)

  it("lives until it is ended if it has no run", function()
    local node = deploy()
    node:start("/idle")
    node:advance("400d")
    assert.are.equal("running", node:status("/idle"))
    node:send("/idle", "finish", 7)
    assert.are.equal(7, node:result("/idle"))
  end)

  it("cannot be started twice, alive or on record", function()
    local node = deploy()
    node:start("/idle")
    assert.are.equal("exists", node:error_of("start", "/idle").code)
    node:send("/idle", "finish")
    assert.are.equal("exists", node:error_of("start", "/idle").code)
  end)

  it("gets a fresh id when it is started by the name of its process", function()
    local node = deploy()
    local first, second = node:start("idle"), node:start("idle")
    assert.matches("^/idle:[^/]+$", first)
    assert.are_not.equal(first, second)
  end)

  it("has its process's own methods, which may wait", function()
    local node = deploy [[
      function main:double(n)
        self:sleep(1)
        return 2 * n, self.path
      end
      function main:run() return { self:double(4) } end
    ]]
    assert.are.same({ 8, "/main" }, node:main())
  end)

  it("knows its path, id, parent and version", function()
    local node = deploy [[
      local function fields(self)
        return { path = self.path, id = self.id, parent = self.parent, version = self.version }
      end
      local child = stemma.process("child")
      function child:run() return fields(self) end
      function main:run() return { fields(self), self:await(self:spawn("child:7")) } end
    ]]
    assert.are.same({
      { path = "/main", version = 1 },
      { path = "/main/child:7", id = "7", parent = "/main", version = 1 },
    }, node:main())
  end)

  it("gets back any text that stemma.path made its id", function()
    local node = deploy [[
      local user = stemma.process("user")
      function user:run() return self.id end
      function main:run(ids)
        return self:map(ids, function(id) return self:spawn(stemma.path("user", id)) end, 2)
      end
    ]]
    local ids = { "ada", "a/b", "a:b", "a%2Fb", "two words", "é", "\0\255", "", "..", "_1" }
    assert.are.same(ids, node:main(ids))
  end)

  it("may assign no field but state", function()
    local node = deploy [[
      function main.on:assign(field) self[field] = { "new" } end
    ]]
    node:start("/main")
    for _, field in ipairs { "path", "id", "parent", "version", "sender", "call", "cache" } do
      assert.are.equal("failed", node:error_of("call", "/main", "assign", field).code, field)
    end
    node:call("/main", "assign", "state")
    assert.are.same({ "new" }, node:state("/main"))
  end)
end)

modes.describe("a definition", function(deploy)
  it("may not shadow a built-in", function()
    local node = deploy()
    for _, name in ipairs { "call", "spawn", "sleep", "state", "path" } do
      local err = node:error_of("script", ("\nfunction main:%s() end"):format(name))
      assert.matches("script.lua:2", err.message, 1, true)
      assert.matches(name, err.message, 1, true)
    end
  end)

  it("may require files beside and below its own", function()
    local node = deploy()
    node:deploy {
      ["price.lua"] = [[
        local rates, money = require "rates", require "lib.money"
        local price = require("stemma").process("price")
        function price:run(net) return money.format(net * rates.gross) end
      ]],
      ["rates.lua"] = "return { gross = 1.5 }",
      ["lib/money.lua"] = [[ return { format = function(n) return ("%.2f"):format(n) end } ]],
    }
    assert.are.equal("15.00", node:result(node:start("price", 10)))
  end)
end)

modes.describe("a handler", function(deploy)
  it("replies with what it returns", function()
    local node = deploy()
    node:start("/idle")
    assert.are.same({ 1, a = "b" }, node:call("/idle", "echo", { 1, a = "b" }))
    assert.is_false(node:call("/idle", "echo", false))
    assert.is_nil(node:call("/idle", "echo"))
  end)

  it("knows its sender, also after others have had the turn", function()
    local node = deploy [[
      function main.on:who()
        local before = self.sender
        self:wait(function() return self.state.open end)
        return { before = before, after = self.sender }
      end
      function main.on:open() self.state.open = true end
    ]]
    node:start("/main")
    local first, second = node:ask("/main", "who"), node:ask("/main", "who")
    node:send("/main", "open")
    assert.are.same({ before = first, after = first }, node:result(first))
    assert.are.same({ before = second, after = second }, node:result(second))
    assert.are.same({}, node:call("/main", "who"))
  end)

  it("whose name begins with _ is for instances only", function()
    local node = deploy [[
      function main.on:_secret() return 42 end
      function main.when:unknown(name) return name end
    ]]
    node:start("/main")
    assert.are.equal("refused", node:error_of("call", "/main", "_secret").code)
    assert.are.equal("refused", node:error_of("send", "/main", "_secret").code)
    assert.are.equal("refused", node:error_of("call", "/main", "_other").code)
    assert.are.equal(42, node:result(node:ask("/main", "_secret")))
  end)

  it("that does not exist answers no_handler, or leaves a fault", function()
    local node = deploy()
    node:start("/idle")
    local err = node:error_of("call", "/idle", "dance")
    assert.are.equal("no_handler", err.code)
    assert.matches("dance", err.message)
    node:send("/idle", "dance")
    assert.are.equal("no_handler", node:faults("/idle")[1].error.code)
    assert.are.equal("running", node:status("/idle"))
  end)

  it("named unknown takes every message that has no handler of its own", function()
    local node = deploy [[
      function main.on:known() return "own" end
      function main.when:unknown(name, payload)
        self.state[name] = payload
        return name .. "?"
      end
    ]]
    node:start("/main")
    assert.are.equal("own", node:call("/main", "known"))
    assert.are.equal("asked?", node:call("/main", "asked", 1))
    node:send("/main", "told", 2)
    assert.are.same({ asked = 1, told = 2 }, node:state("/main"))
  end)

  it("is not reached through the name of a method, a hook or a query", function()
    local node = deploy [[
      function main:helper() return 1 end
      function main.when:ended() return 2 end
      function main.query:peek() return 3 end
    ]]
    node:start("/main")
    for _, name in ipairs { "helper", "ended", "peek", "__index" } do
      assert.are.equal("no_handler", node:error_of("result", node:ask("/main", name)).code, name)
    end
  end)
end)

modes.describe("a query", function(deploy)
  local COUNTER = [[
    function main:init() self.state.n = 0 end
    function main:run()
      self:wait(function() return self.state.n >= 100 end)
      self.state.n = -1
      error("a bug")
    end
    function main.on:add(n)
      self.state.n = self.state.n + n
      self:sleep(10)
    end
    function main.on:quit() self:finish() end
    function main.query:n(plus) return self.state.n + (plus or 0) end
    function main.query:refuse() error { code = "secret", hint = 5 } end
  ]]

  it("answers at once from the last kept step, ahead of queued mail", function()
    local node = deploy(COUNTER)
    node:start("/main")
    for _ = 1, 3 do node:send("/main", "add", 1) end
    assert.are.equal(11, node:query("/main", "n", 10))
    assert.are.equal(0, node:elapsed())
  end)

  it("answers while the instance is suspended, stalled or ended", function()
    local node = deploy(COUNTER)
    for id, n in pairs { suspended = 1, stalled = 100, completed = 2, terminated = 3 } do
      node:call(node:start("/main:" .. id), "add", n)
    end
    node:suspend("/main:suspended")
    node:send("/main:completed", "quit")
    node:terminate("/main:terminated")
    for id, n in pairs { suspended = 1, stalled = 100, completed = 2, terminated = 3 } do
      assert.are.equal(id, node:status("/main:" .. id))
      assert.are.equal(n, node:query("/main:" .. id, "n"))
    end
  end)

  it("passes on a failure, no_handler and not_found", function()
    local node = deploy(COUNTER)
    node:start("/main")
    assert.are.equal(5, node:error_of("query", "/main", "refuse").hint)
    assert.are.equal("no_handler", node:error_of("query", "/main", "add").code)
    assert.are.equal("not_found", node:error_of("query", "/main:other", "n").code)
  end)

  for what, statement in pairs {
    ["writes to state"] = "self.state.n = 2",
    ["writes deep in state"] = "self.state.list[1] = 2",
    ["inserts into state"] = "table.insert(self.state.list, 2)",
    ["replaces state"] = "self.state = {}",
    ["sleeps"] = "self:sleep(1)",
    ["calls"] = "note(self, 'called')",
    ["sends"] = "self:send('/trace', 'note', 'sent')",
    ["spawns"] = "self:spawn('idle')",
    ["sets a timer"] = "self:after(1, 'tick')",
    ["finishes"] = "self:finish()",
    ["cancels"] = "self:cancel(self.path)",
  } do
    it("that " .. what .. " is a bug, and changes nothing", function()
      local node = deploy([[
        function main:init() self.state = { n = 1, list = { 1 } } end
        function main.query:meddle() ]] .. statement .. [[ end
      ]])
      node:start("/main")
      assert.are.equal("failed", node:error_of("query", "/main", "meddle").code)
      local seen = node:inspect("/main")
      assert.are.same({ n = 1, list = { 1 } }, seen.state)
      assert.are.same({ "running", 0, 0 }, { seen.status, seen.children, seen.timers })
      assert.are.same({}, node:notes())
    end)
  end
end)

modes.describe("a private process", function(deploy)
  local VAULT = [[
    local vault = stemma.process("vault", { private = true })
    function vault:init()
      self:spawn("idle:box")
      self:spawn("clerk:c", nil, { place = "anywhere" })
    end
    function vault.on:relay(value) return self:call(self.path .. "/idle:box", "echo", value) end
    function vault.on:through_clerk(value) return self:call(self.path .. "/clerk:c", "relay", value) end
    function vault.on:introduce(peer) self:call(self.path .. "/clerk:c", "greet", peer) end
    local clerk = stemma.process("clerk")
    function clerk.on:relay(value) return self:call(self.parent .. "/idle:box", "echo", value) end
    function clerk.on:greet(peer) self:converse(peer) end
    function main.on:try(ask) return raised(self[ask[1] ], self, table.unpack(ask, 2)).code end
  ]]

  it("lets its own tree address its descendants, and anyone itself", function()
    local node = deploy(VAULT)
    node:start("/vault")
    assert.are.equal(1, node:call("/vault", "relay", 1))
    assert.are.equal(2, node:call("/vault", "through_clerk", 2))
  end)

  it("refuses outside clients its descendants", function()
    local node = deploy(VAULT)
    node:start("/vault")
    assert.are.equal("refused", node:error_of("call", "/vault/idle:box", "add", 1).code)
    assert.are.equal("refused", node:error_of("send", "/vault/idle:box", "add", 1).code)
    assert.are.equal("refused", node:error_of("query", "/vault/idle:box", "items").code)
    assert.are.same({}, node:state("/vault/idle:box").items)
  end)

  it("refuses other instances its descendants, without telling which exist", function()
    local node = deploy(VAULT)
    node:start("/vault")
    node:start("/main")
    for _, to in ipairs { "/vault/idle:box", "/vault/idle:none" } do
      local asks = { { "call", to, "add", 1 }, { "query", to, "items" }, { "await", to }, { "converse", to } }
      for _, ask in ipairs(asks) do
        assert.are.equal("refused", node:call("/main", "try", ask), ask[1] .. " " .. to)
      end
    end
    node:call("/main", "try", { "send", "/vault/idle:box", "add", 1 })
    node:call("/main", "try", { "terminate", "/vault/idle:box" })
    assert.are.same({}, node:state("/vault/idle:box").items)
    assert.are.equal("running", node:status("/vault/idle:box"))
  end)

  it("lets a descendant be answered by those it converses with", function()
    local node = deploy(VAULT)
    node:start("/vault")
    node:start("/main")
    node:call("/vault", "introduce", "/main")
    assert.are.equal("nothing", node:call("/main", "try", { "call", "/vault/clerk:c", "relay" }))
    assert.are.equal("refused", node:call("/main", "try", { "call", "/vault/idle:box", "echo" }))
  end)
end)

modes.describe("an ended instance's record", function(deploy)
  local KEEPERS = [[
    function main:run() return "kept" end
    stemma.process("brief", { keep = "1h" }).run = function() return "kept" end
    stemma.process("lasting", { keep = "forever" }).run = function() return "kept" end
  ]]

  for path, seconds in pairs { ["/main"] = 7 * 86400, ["/brief"] = 3600 } do
    it(("stays %d seconds for %s, and then frees the path"):format(seconds, path), function()
      local node = deploy(KEEPERS)
      node:start(path)
      node:advance(seconds - 1)
      assert.are.equal("kept", node:result(path))
      assert.are.equal("ended", node:error_of("send", path, "anything").code)
      node:advance(2)
      assert.are.equal("not_found", node:error_of("result", path).code)
      assert.are.same({}, node:list { path = path })
      assert.are.equal("kept", node:result(node:start(path)))
    end)
  end

  it("can stay forever", function()
    local node = deploy(KEEPERS)
    node:start("/lasting")
    node:advance("36500d")
    assert.are.equal("kept", node:result("/lasting"))
  end)
end)
