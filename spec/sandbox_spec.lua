local modes = require "spec.support.modes"

-- A node whose /main has the body for its handler `try`, after what `top` does while the file loads.
local function prepare(deploy, body, top)
  local node = deploy((top or "") .. " function main.on:try(input) " .. body .. " end")
  node:start("/main")
  return node
end

local function value_of(deploy, body, top) return prepare(deploy, body, top):call("/main", "try") end

local function assert_bug(deploy, cause, body, top)
  local err = prepare(deploy, body, top):error_of("call", "/main", "try")
  assert.are.equal("failed", err.code)
  assert.matches(cause, err.message, 1, true)
  assert.matches("script%.lua:%d+:", err.message)
end

modes.describe("ordinary Lua repeats itself:", function(deploy)
  for _, loop in ipairs { "pairs(t)", "next, t" } do
    it(loop .. " goes in key order, over a plain table, the state and a constant", function()
      local literal = "{ b = 1, [true] = 1, [10] = 1, ['é'] = 1, [false] = 1, [2.5] = 1, Z = 1, [-1] = 1, 1 }"
      local order = { -1, 1, 2.5, 10, "Z", "b", "é", false, true }
      assert.are.same({ order, order, order }, value_of(deploy, [[
        self.state.t = make()
        local orders = {}
        for i, t in ipairs { make(), self.state.t, CONSTANT } do
          orders[i] = {}
          for key in ]] .. loop .. [[ do table.insert(orders[i], key) end
        end
        return orders
      ]], "local function make() return " .. literal .. " end local CONSTANT = make()"))
    end)

    it(loop .. " goes on after a wait, and lets fields be cleared on the way", function()
      local node = deploy([[
        function main:run()
          local t, seen = {}, {}
          for i = 10, 49 do t["k" .. i] = i end
          for key, i in ]] .. loop .. [[ do
            t[key], t["k" .. i + 1] = nil, nil
            if i % 10 == 0 then self:sleep(1) end
            table.insert(seen, i)
          end
          return { #seen, seen[1], seen[2], seen[20], next(t) == nil }
        end
      ]])
      assert.are.same({ 20, 10, 12, 48, true }, node:main())
    end)
  end

  it("a large plain table that is walked again and again still acts as any other", function()
    local seen = value_of(deploy, [[
      local seen = {}
      local function walked()
        local t = {}
        for i = 1, 100 do t[i * 2] = i end
        for _ = 1, 3 do next(t) end
        return t
      end
      local function keys(t)
        local list = {}
        for key in pairs(t) do list[#list + 1] = key end
        return ("%d from %s, %s to %s"):format(#list, next(t), list[2], list[#list])
      end
      for name, change in pairs {
        assign = function(t) t[2], t[4], t[3.0], t.z = nil, nil, 1, 1 end,
        again = function(t) t[2] = nil; next(t); t[2] = 1 end,
        raw = function(t) rawset(t, 0, 1) end,
        insert = function(t) table.move({ 1 }, 1, 1, 1, t) end,
        class = function(t) setmetatable(t, {})[0] = 1; setmetatable(t, nil); next(t); t[-1] = 1 end,
        many = function(t) for i = 1, 500 do t[-i] = i end end,
        keep = function(t) self.state.t = t; t[0] = 1 end,
        unfit = function(t) t[t] = 1; seen.refused = not pcall(next, t); t[t] = nil end,
      } do
        local t = walked()
        change(t)
        seen[name] = keys(t)
      end
      local function set(t, key) t[key] = 1 end
      local function complaint(t, key) return select(2, pcall(set, t, key)) end
      seen.alike = complaint(walked()) == complaint({}) and complaint(walked(), 0 / 0) == complaint({}, 0 / 0)
        and getmetatable(walked()) == nil and stemma.json.decode(stemma.json.encode(walked()))["200"] == 100
      return seen
    ]])
    assert.are.same({
      assign = "100 from 3, 6 to z", again = "100 from 2, 4 to 200", raw = "101 from 0, 2 to 200",
      insert = "101 from 1, 2 to 200", class = "102 from -1, 0 to 200", many = "600 from -500, -499 to 200",
      keep = "101 from 0, 2 to 200", unfit = "100 from 2, 4 to 200", refused = true, alike = true,
    }, seen)
  end)

  it("math.random, os.time and os.date give in replay what they gave", function()
    local node = deploy [[
      function main:run()
        local drawn = { math.random(), math.random(1 << 62), os.time(), os.date("%F %T"), os.clock() }
        note(self, drawn)
        self:sleep(5)
        return drawn
      end
    ]]
    local drawn = node:main()
    assert.are.same({ drawn }, node:notes())
    assert.are.same({ modes.EPOCH, "2030-01-07 00:00:00" }, { drawn[3], drawn[4] })
  end)

  it("print logs once", function()
    local node = deploy [[ function main:run() print("rate", 1.5, {}, nil) self:sleep(5) end ]]
    node:main()
    local logs = node:logs("/main")
    assert.are.same({ 1, "rate\t1.5\ttable\tnil" }, { #logs, logs[1].text })
  end)

  it("a coroutine outlasts a wait beside it", function()
    local node = deploy [[
      function main:run()
        local square = coroutine.wrap(function() for i = 1, 9 do coroutine.yield(i * i) end end)
        local first = square()
        self:sleep(2)
        return { first, square(), square() }
      end
    ]]
    assert.are.same({ 1, 4, 9 }, node:main())
  end)
end)

modes.describe_once("a script", function(deploy)
  it("has no way out", function()
    assert.are.same({}, value_of(deploy, [[
      return { io, debug, package, dofile, loadfile, collectgarbage, warn, os.execute, os.exit, os.getenv,
        os.remove, os.rename, os.tmpname, os.setlocale, string.dump, ("").dump, getmetatable("").__index.dump,
        load("return io or debug")(), (pcall(require, "io")) or nil, (pcall(require, "lfs")) or nil }
    ]]))
  end)

  it("cannot load bytecode", function()
    local node = prepare(deploy, 'return select(2, load(input, "chunk", "b"))')
    assert.matches("binary chunk", node:call("/main", "try", string.dump(function() end)))
  end)

  it("sees no address", function()
    assert.are.same({ "table", "function", "thread", "table|  table|function", "table" }, value_of(deploy, [[
      local co = coroutine.create(print)
      return { tostring({}), tostring(print), tostring(co), ("%s|%7s|%s"):format({}, self.state, print),
        tostring(setmetatable({}, {})) }
    ]]))
  end)

  it("sorts stably, also by an order that contradicts itself", function()
    assert.are.same({ true, 500 }, value_of(deploy, [[
      local rows, stable = {}, true
      for i = 1, 500 do rows[i] = { key = math.random(5), place = i } end
      table.sort(rows, function(a, b) return a.key < b.key end)
      for i = 2, 500 do
        local a, b = rows[i - 1], rows[i]
        stable = stable and (a.key < b.key or a.key == b.key and a.place < b.place)
      end
      table.sort(rows, function() return true end)
      return { stable, #rows }
    ]]))
  end)

  it("draws every number of a range, and no other", function()
    assert.are.same({ [-1] = true, [0] = true, true, true, true }, value_of(deploy, [[
      local seen = {}
      for _ = 1, 500 do seen[math.random(-1, 3)] = true end
      return seen
    ]]))
  end)

  it("can use classes, whether its file or its step makes them", function()
    assert.are.same({ "EUR 5", "EUR 12", true, "late" }, value_of(deploy, [[
      local Late = {}
      local object = setmetatable({}, Late)
      Late.__index = { word = "late" }
      return { tostring(FIVE), tostring(FIVE + Money:new(7)), getmetatable(FIVE) == Money, object.word }
    ]], [[
      local Money = {}
      function Money:new(n)
        self.__index = self
        return setmetatable({ n = n }, self)
      end
      function Money:__tostring() return "EUR " .. self.n end
      function Money.__add(a, b) return Money:new(a.n + b.n) end
      local FIVE = Money:new(5)
    ]]))
  end)

  it("gains nothing by adding __mode or __concat to a metatable later", function()
    assert.are.same({ true, false }, value_of(deploy, [[
      local meta = {}
      local held = setmetatable({ {} }, meta)
      meta.__mode, meta.__concat = "v", function() return "joined" end
      for _ = 1, 100 do local _ = ("x"):rep(1 << 20) end
      return { held[1] ~= nil, (pcall(function() return held .. "x" end)) }
    ]]))
  end)

  it("gets the right value from a __concat that grows the stack, or is refused it", function()
    local outcome = value_of(deploy, [[
      local function deep(n) return n == 0 and "deep" or (deep(n - 1)) end
      local ok, t = pcall(setmetatable, {}, { __concat = function() return deep(5000) end })
      return ok and "a" .. "b" .. t .. "c" or t:match("__concat is not available")
    ]])
    assert.is_true(outcome == "abdeep" or outcome == "__concat is not available", outcome)
  end)

  for body, cause in pairs {
    ["for _ in pairs { [{}] = 1 } do end"] = "cannot iterate over keys other than",
    ["next { [print] = 1 }"] = "cannot iterate over keys other than",
    ['string.format("%p", {})'] = "'%p' is not available",
    ['return ("%-20p"):format("text")'] = "'%p' is not available",
    ["setmetatable({}, { __gc = print })"] = "__gc is not available",
    ['setmetatable({}, { __mode = "k" })'] = "__mode is not available",
    ["coroutine.yield()"] = "outside a coroutine",
    ['stemma.process("late")'] = "only be called while a file loads",
    ["coroutine.wrap(function() self:sleep(1) end)()"] = "wait",
    ["table.sort({ 1, 2 }, function() self:sleep(1) end)"] = "wait",
    ['string.gsub("a", "a", function() self:sleep(1) end)'] = "wait",
    ["tostring(setmetatable({}, { __tostring = function() self:sleep(1) end }))"] = "wait",
  } do
    it("has a bug, with its place and cause, in " .. body, function() assert_bug(deploy, cause, body) end)
  end

  it("cannot resume or close the coroutine of its own handler", function()
    assert.are.same({ false, false }, value_of(deploy, [[
      local own = coroutine.running()
      return coroutine.wrap(function() return { (coroutine.resume(own)), (pcall(coroutine.close, own)) } end)()
    ]]))
  end)
end)

modes.describe_once("instances share nothing:", function(deploy)
  local SHARED = [[
    local LIST = { 3, 2, 1, inner = {} }
    GLOBAL = { n = 1 }
    local KEY = {}
    local KEYED = { [KEY] = true }
    local OBJECT = setmetatable({}, { __index = { n = 1 } })
    local function hidden() local t = {} return function() return t end end
    local get = hidden()
    main.settings = {}
    local function poke(t, key) t[key or "n"] = 2 end
  ]]

  for _, write in ipairs {
    "poke(LIST, 1)", "poke(LIST.inner)", "poke(GLOBAL)", "poke(_G)", "poke(_ENV)", "poke(KEY) return KEYED",
    "poke(get())", "poke(getmetatable(OBJECT))", "poke(getmetatable(OBJECT).__index)", "poke(self.settings)",
    "poke(string)", 'poke(getmetatable(""))', 'poke(getmetatable("").__index)', "poke(math)", "poke(stemma)",
    "poke(stemma.json)", 'poke(require "stemma".time)', "poke(main)", "poke(main.on)", 'rawset(LIST, "n", 2)',
    'rawset(_G, "n", 2)', 'rawset(main.on, "n", print)', "setmetatable(LIST, {})", "setmetatable(_G, nil)",
    "table.insert(LIST, 1)", "table.remove(LIST)", "table.sort(LIST)", "table.move({ 1 }, 1, 1, 1, LIST)",
    'load("n = 2", "@script.lua")()',
  } do
    it(write .. " is a bug that advises self.state", function()
      assert_bug(deploy, "self.state", write, SHARED)
    end)
  end

  for what, top in pairs {
    ["a wrapped coroutine"] = "local take = coroutine.wrap(function() while true do coroutine.yield() end end)",
    ["a coroutine"] = "local co = coroutine.create(print) local function take() coroutine.resume(co) end",
    ["an iterator"] = 'local take = ("a b c"):gmatch("%a")',
  } do
    it(what .. " that the file made cannot be advanced", function()
      assert_bug(deploy, "all instances would share it", "take()", top)
    end)
  end

  it("nothing that one can reach carries a value to another", function()
    local node = deploy(SHARED .. [[
      local function walk(self, visit)
        local seen = {}
        local function reach(value)
          if value ~= nil and not seen[value] then
            seen[value] = true
            reach(getmetatable(value))
            if type(value) ~= "table" then return end
            pcall(function() for key, item in pairs(value) do reach(key) reach(item) end end)
            visit(value)
          end
        end
        for _, root in ipairs { _G, stemma, main, self, "", stemma.list(), stemma.null, LIST, OBJECT,
          self:spawn("idle"), raised(error, { code = "x" }), raised(self.call, self, "/nobody", "x") } do
          reach(root)
        end
      end
      function main.on:hide()
        walk(self, function(t)
          pcall(poke, t, "secret")
          pcall(rawset, t, "secret", 2)
          pcall(setmetatable, t, { __index = { secret = 2 } })
        end)
      end
      function main.on:seek()
        local tables, found = 0, 0
        walk(self, function(t)
          tables = tables + 1
          if select(2, pcall(function() return t.secret end)) == 2 then found = found + 1 end
        end)
        return { tables = tables, found = found }
      end
    ]])
    node:call(node:start("/main:1"), "hide")
    local search = node:call(node:start("/main:2"), "seek")
    assert.is_true(search.tables > 20)
    assert.are.equal(0, search.found)
  end)

  it("a seed that one sets does not decide what another draws", function()
    local node = deploy [[ function main:run() math.randomseed(1) return math.random(1 << 62) end ]]
    assert.are_not.equal(node:result(node:start("main")), node:result(node:start("main")))
  end)
end)

-- The sandbox has its own versions of these, so the interpreter that runs the specs is the judge.
modes.describe_once("the library agrees with Lua's own", function(deploy)
  local APPLY = [[
    local library, name = table.unpack(input.call)
    local answers = {}
    for i, arguments in ipairs(input.cases) do
      local answer = table.pack(pcall(_G[library][name], table.unpack(arguments)))
      if answer[1] and name == "gmatch" then
        local take = answer[2]
        answer = { { pcall(take) }, { pcall(take) } }
        for _, part in ipairs(answer) do part[2] = part[1] and part[2] or nil end
      end
      answers[i] = answer[1] and { answer, arguments } or "raised"
    end
    return answers
  ]]
  local PIECES = { "a", "b", ".", "%a", "%d", "%s", "%W", "[ab]", "[^a]", "[a-c%d]", "[]]", "*", "+", "-", "?",
    "(", ")", "()", "(a)", "(.-)", "%1", "%b()", "%f[%w]", "^", "$", "%", "[", "\0" }
  local LETTERS = { "a", "a", "b", "c", "1", " ", "(", ")", "]", "\0", "é" }

  local function some(items, most)
    local picked = {}
    for i = 1, math.random(0, most) do picked[i] = items[math.random(#items)] end
    return picked
  end
  local function text(items, most) return table.concat(some(items, most)) end
  local function index() return math.random(-2, 7) end
  local function search() return { text(LETTERS, 10), text(PIECES, 4), math.random(-4, 4) } end

  for call, case in pairs {
    ["string.find"] = search,
    ["string.match"] = search,
    ["string.gmatch"] = search,
    ["string.gsub"] = function()
      return { text(LETTERS, 10), text(PIECES, 4), text({ "x", "%0", "%1", "%2", "%%", "%" }, 2), index() }
    end,
    ["string.rep"] = function() return { text(LETTERS, 3), index(), text(LETTERS, 2) } end,
    ["table.concat"] = function() return { some(LETTERS, 6), ",", math.random(3), index() } end,
    ["table.insert"] = function() return { some(LETTERS, 6), index(), "new" } end,
    ["table.remove"] = function() return { some(LETTERS, 6), index() } end,
    ["table.move"] = function() return { some(LETTERS, 6), index(), index(), index() } end,
    ["table.sort"] = function() return { some(math.random(2) == 1 and LETTERS or { 1, 2.5, -3, 7 }, 30) } end,
    ["table.unpack"] = function() return { some(LETTERS, 6), index(), index() } end,
  } do
    it("on " .. call, function()
      math.randomseed(1)
      local input = { call = { call:match("(%a+)%.(%a+)") }, cases = {} }
      for i = 1, 1500 do input.cases[i] = case() end
      local answers = prepare(deploy, APPLY):call("/main", "try", input)
      for i, expected in ipairs(load("local input = ... " .. APPLY)(input)) do
        assert.are.same(expected, answers[i])
      end
    end)
  end
end)
