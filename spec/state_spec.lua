local modes = require "spec.support.modes"

modes.describe("durable state", function(deploy)
  -- Runs `change` in one request and `check` in the next, so that some modes store and restore in between.
  local function after(change, check)
    local node = deploy(([[
      local DEFAULTS = { limits = { most = 3 }, tags = stemma.list() }
      function main.on:change() local state = self.state %s end
      function main.on:check() local state = self.state %s end
    ]]):format(change, check))
    node:call(node:start("/main"), "change")
    return node:call("/main", "check")
  end

  it("keeps a table's identity as it enters", function()
    assert.are.same({ true, 2 }, after([[
      local inner = { n = 1 }
      state.outer = { inner = inner }
      inner.n = 2
      state.same = rawequal(state.outer.inner, inner)
    ]], "return { state.same, state.outer.inner.n }"))
  end)

  it("keeps shared and cyclic tables so", function()
    assert.are.same({ true, true, true }, after([[
      local shared = { owner = state }
      shared.itself = shared
      state.a, state.b = shared, { shared }
    ]], "return { state.a == state.b[1], state.a.itself == state.a, state.a.owner == state }"))
  end)

  it("walks a large table as it walks a plain copy, whatever was added, removed and undone before", function()
    local node = deploy [[
      local function any_key(spread)
        local i = math.random(spread)
        return ({ i, i + 0.0, i + 0.5, -i, "k" .. i, i % 2 == 0 })[math.random(spread > 100 and 6 or 2)]
      end
      local function walk(t, added)
        local seen = { tostring(next(t)) }
        for key in pairs(t) do
          seen[#seen + 1], t[added] = tostring(key), true
        end
        for key in next, t do seen[#seen + 1] = tostring(key) end
        return table.concat(seen, " ")
      end
      local function compare(t, spread)
        local copy, added = stemma.list(), any_key(spread)
        for i = 1, spread do
          for _, key in ipairs { i, i + 0.5, -i, "k" .. i, i % 2 == 0 } do copy[key] = t[key] end
        end
        assert(next(t) == next(copy) and walk(t, added) == walk(copy, added))
      end
      function main:init(size)
        self.state.t = {}
        for i = 1, size do self.state.t[i] = true end
      end
      function main.on:churn(job)
        local t = self.state.t
        for _ = 1, job.writes do
          local first, choice = next(t), math.random(4)
          if choice == 1 and first ~= nil then t[first] = nil else t[any_key(job.spread)] = choice > 1 or nil end
          if math.random(20) == 1 then compare(t, job.spread) end
        end
        if job.fails then error { code = "undone" } end
        compare(t, job.spread)
        return true
      end
    ]]
    for _, spread in ipairs { 60, 200 } do
      local path = node:start("main", spread)
      for round = 1, 12 do
        local job = { spread = spread, writes = round % 4 == 0 and 300 or 10, fails = round % 2 == 0 }
        if job.fails then assert.are.equal("undone", node:error_of("call", path, "churn", job).code) end
        assert.is_true(node:call(path, "churn", { spread = spread, writes = round % 3 }))
      end
    end
  end)

  it("shifts a long list as it does a plain one, and undoes that", function()
    local node = deploy [[
      local function filled()
        local list = {}
        for i = 1, 100 do list[i] = i end
        return list
      end
      local function shuffle(list)
        list[50] = -1
        table.insert(list, 1, "first")
        table.insert(list, 30, "middle")
        list[60] = table.remove(list, 2)
        table.move(list, 1, 40, 63)
        table.move(list, 20, 80, 10)
        table.move(list, 1, 40, 90)
        return list
      end
      function main:init() self.state.list = filled() end
      function main.on:shuffle(fails)
        local plain = shuffle(filled())
        shuffle(self.state.list)
        if fails then error { code = "undone" } end
        return plain
      end
      function main.query:shift() table.remove(self.state.list, 1) end
    ]]
    assert.are.equal("undone", node:error_of("call", node:start("/main"), "shuffle", true).code)
    assert.matches("cannot change the state", node:error_of("query", "/main", "shift").message)
    assert.are.same(modes.sequence(100), node:state("/main").list)
    local plain = node:call("/main", "shuffle")
    assert.are.same(plain, node:state("/main").list)
  end)

  it("may have any depth", function()
    assert.are.equal(70000, after(
      "local chain for _ = 1, 70000 do chain = { next = chain } end state.chain = chain",
      "local depth, link = 0, state.chain while link do depth, link = depth + 1, link.next end return depth"))
  end)

  it("keeps integers, floats, lists and nulls what they are", function()
    assert.are.equal('[1,1.0,-0.0,-9223372036854775808,[],{},null,{"1":1,"3":3}]', after(
      "state.all = { 1, 1.0, -0.0, math.mininteger, stemma.list(), {}, stemma.null, { 1, nil, 3 } }",
      "return stemma.json.encode(state.all)"))
  end)

  it("keeps a caught error readable", function()
    assert.matches("^not_found: ", after(
      "state.err = raised(self.call, self, '/idle:none', 'echo')", "return tostring(state.err)"))
  end)

  it("takes a copy of a top-level constant, which it may then change", function()
    assert.are.same({ 4, 3, "[]" }, after(
      "state.mine = { DEFAULTS } state.mine[1].limits.most = 4",
      "return { state.mine[1].limits.most, DEFAULTS.limits.most, stemma.json.encode(state.mine[1].tags) }"))
  end)

  it("gives tables with the same holes the same length, however they were built", function()
    local lengths = after([[
      state.whole = { 1, 2, nil, 4, nil, nil, 7, 8 }
      state.grown, state.thinned = {}, { 1, 2, 3, 4, 5, 6, 7, 8 }
      for _, i in ipairs { 8, 7, 4, 2, 1 } do state.grown[i] = i end
      for _, i in ipairs { 3, 5, 6 } do state.thinned[i] = nil end
      state.length = #state.whole
    ]], "return { state.length, #state.whole, #state.grown, #state.thinned }")
    assert.is_true(lengths[1] == 2 or lengths[1] == 4 or lengths[1] == 8)
    assert.are.same({ lengths[1], lengths[1], lengths[1], lengths[1] }, lengths)
  end)

  for _, case in ipairs {
    { "a function", "state.order.callback = print", "state.order.callback is a function" },
    { "a nested function", "state.order[1] = { a = { print } }", "state.order[1].a[1] is a function" },
    { "a function by rawset", "rawset(state.order, 'f', print)", "state.order.f is a function" },
    { "a function by table.insert", "table.insert(state.order, print)", "state.order[1] is a function" },
    { "a future", "state.child = self:spawn('idle')", "state.child is a" },
    { "a user's metatable", "state.it = setmetatable({}, {})", "state.it is a table with a metatable" },
    { "a table as a key", "state.order[{}] = 1", "state.order cannot have a key that is a table" },
    { "a whole state with a function", "self.state = { f = print }", "state.f is a function" },
  } do
    it("refuses " .. case[1] .. ", with the place and the key path", function()
      local err = after("state.order = {}", "return raised(function() " .. case[2] .. " end)")
      assert.are.equal("bad_value", err.code)
      assert.matches("script.lua:3: ", err.message, 1, true)
      assert.matches(case[3], err.message, 1, true)
    end)
  end

  it("leaves a table that it refuses as it was", function()
    assert.are.same({ false, "function", 1 }, after("", [[
      local mine = { fine = { 1 }, f = print }
      pcall(function() state.mine = mine end)
      mine.fine.callback = print
      return { state.mine ~= nil, type(mine.fine.callback), #mine.fine }
    ]]))
  end)

  it("cannot be changed by a query", function()
    local node = deploy [[function main:init() self.state.inner = { n = 1 } end
      function main.query:poke() self.state.inner.n = 2 end]]
    local err = node:error_of("query", node:start("/main"), "poke")
    assert.are.equal("failed", err.code)
    assert.matches("script.lua:2: a query cannot change", err.message, 1, true)
    assert.are.same({ inner = { n = 1 } }, node:state("/main"))
  end)

  it("is shown by inspect, cycles and all", function()
    local node = deploy [[function main:init() self.state.n, self.state.again = 1, self.state end]]
    assert.are.same({ n = 1, again = "<a cycle>" }, node:state(node:start("/main")))
  end)

  it("equals a model that skips the steps that failed", function()
    -- The same text runs on the state, and here on plain tables. Long steps have a log of their own.
    local SHARED = [[
      local function scribble(root, seed, writes)
        local function draw(n)
          seed = seed * 6364136223846793005 + 1442695040888963407
          return (seed >> 33) % n + 1
        end
        local at = root
        for _ = 1, writes do
          local key, kind = ({ 1, 2, 3, "a", "b" })[draw(5)], draw(8)
          if type(at[key]) == "table" and kind > 2 then at = at[key]
          elseif kind == 8 then at = root
          else at[key] = ({ nil, { {}, a = 1 }, draw(3), draw(3) + 0.0, false, at, root[1] })[kind] end
        end
      end
      local function draw_graph(value, numbers)
        if type(value) ~= "table" then return tostring(value) end
        if numbers[value] then return "#" .. numbers[value] end
        numbers.count = numbers.count + 1
        numbers[value] = numbers.count
        local parts = {}
        for i, key in ipairs { 1, 2, 3, "a", "b" } do parts[i] = draw_graph(value[key], numbers) end
        return "{" .. table.concat(parts, " ") .. "}"
      end
    ]]
    local scribble, draw_graph = assert(load(SHARED .. "return scribble, draw_graph"))()
    local node = deploy(SHARED .. [[
      function main.on:scribble(plan)
        scribble(self.state, plan.seed, plan.writes)
        if plan.fails then error { code = "undone" } end
      end
      function main.query:graph() return draw_graph(self.state, { count = 0 }) end
    ]])
    node:start("/main")
    math.randomseed(1)
    local model = {}
    for round = 1, 40 do
      local plan = { seed = round, writes = round % 3 == 0 and 2000 or 20, fails = math.random(2) == 1 }
      if plan.fails then
        assert.are.equal("undone", node:error_of("call", "/main", "scribble", plan).code)
      else
        node:call("/main", "scribble", plan)
        scribble(model, plan.seed, plan.writes)
      end
      assert.are.equal(draw_graph(model, { count = 0 }), node:query("/main", "graph"), "round " .. round)
    end
  end)
end)

describe("a step that writes the same few keys again and again", function()
  it("needs no memory for each write, and is still undone", function()
    local node = require("stemma.testing").new { limits = { step_bytes = 4 << 20, step_time = "60s" } }
    finally(function() node:close() end)
    node:deploy { ["churn.lua"] = [[
      local churn = require("stemma").process("churn")
      function churn:init() self.state = { n = 0, queue = { "first" } } end
      function churn.on:churn()
        for i = 1, 300000 do
          self.state.n, self.state.queue[i], self.state.queue[i + 1] = i, nil, i
        end
        error { code = "undone" }
      end
    ]] }
    local _, err = pcall(node.call, node, node:start("/churn"), "churn")
    assert.are.equal("undone", err.code)
    assert.are.same({ n = 0, queue = { "first" } }, node:inspect("/churn").state)
  end)
end)
