local modes = require "spec.support.modes"

local SHORT = { step_time = "30ms" }
local SMALL = { step_bytes = 8 << 20 }

-- The handler that has this body must leave no trace, and its instance must go on.
local function error_of(deploy, body, limits)
  local node = deploy([[
    local function spin() while true do end end
    local function closing(fn) return setmetatable({}, { __close = fn }) end
    local function endless() return setmetatable({}, { __len = function() return math.maxinteger - 1 end }) end
    function main.on:state() return self.state end
    function main.on:try()
      self.state.touched = true
      ]] .. body .. [[

    end
  ]], limits)
  local err = node:error_of("call", node:start("/main"), "try")
  assert.are.same({}, node:call("/main", "state"))
  return err
end

modes.describe_once("a step that never ends #threads", function(deploy)
  for what, body in pairs {
    ["a loop"] = "spin()",
    ["tail calls"] = "local function again() return again() end again()",
    ["pcall"] = "while true do pcall(spin) end",
    ["pcall, returning afterwards"] = "pcall(spin) return 'alive'",
    ["the handler of xpcall"] = "xpcall(error, spin)",
    ["xpcall and its handler"] = "while true do xpcall(spin, spin) end",
    ["a coroutine"] = "while true do coroutine.resume(coroutine.create(spin)) end",
    ["nested coroutines"] = "coroutine.wrap(function() pcall(coroutine.wrap(spin)) spin() end)()",
    ["__close, once stopped"] = "local _ <close> = closing(spin) spin()",
    ["__close, after an error"] = "local _ <close> = closing(spin) error('first')",
    ["coroutine.close"] = [[
      local co = coroutine.create(function() local _ <close> = closing(spin) coroutine.yield() end)
      coroutine.resume(co)
      coroutine.close(co)]],
    ["a comparison"] = "while true do pcall(table.sort, { 1, 2 }, spin) end",
    ["a callback of gsub"] = "while true do pcall(string.gsub, 'a', 'a', spin) end",
    ["the reader of load"] = "load(function() return ' ' end)",
    ["a predicate"] = "self.state.touched = nil self:wait(spin)",
    ["a pattern"] = "string.find(('a'):rep(5000), 'a-a-a-a-a-b')",
    ["a pattern's options"] = "string.find(('a'):rep(60), ('a?'):rep(60) .. 'b')",
    ["gmatch"] = "for _ in ('a'):rep(5000):gmatch('.*.*.*.*b') do end",
    ["a balanced pattern"] = "string.gsub(('('):rep(1 << 22), '%b()', '')",
    ["table.move"] = "table.move({}, 1, math.maxinteger - 1, 2)",
    ["table.insert"] = "table.insert(endless(), 1, 0)",
    ["table.remove"] = "table.remove(endless(), 1)",
    ["table.concat"] = "table.concat(setmetatable({}, { __index = table.concat }), '', 1, 1 << 62)",
    ["table.sort"] = [[
      local long, list = ("a"):rep(1 << 22), {}
      for i = 1, 1e5 do list[i] = long end
      table.sort(list)]],
  } do
    it("is stopped with limit in " .. what, function()
      assert.are.equal("limit", error_of(deploy, body, SHORT).code)
    end)
  end

  it("is told by its file and line", function()
    assert.matches("script.lua:1:", error_of(deploy, "spin()", SHORT).message, 1, true)
  end)

  it("is stopped on whichever thread a chain of calls has taken its worker to", function()
    local node = deploy([[
      local link = stemma.process("link", { on_demand = true })
      function link.on:pass(left)
        while left == 0 do end
        return self:call("/link:" .. left - 1, "pass", left - 1)
      end
    ]], SHORT)
    for length = 1, 4 do
      assert.matches("CPU time", node:error_of("call", "/link:first", "pass", 3 * length).message)
    end
  end)

  it("is stopped in a query", function()
    local node = deploy("function main.query:spin() while true do end end", SHORT)
    assert.are.equal("limit", node:error_of("query", node:start("/main"), "spin").code)
  end)

  it("is stopped in the __tostring of what it raises", function()
    assert.is_string(error_of(deploy, "error(setmetatable({}, { __tostring = spin }))", SHORT).message)
  end)

  it("stalls run, and is not run again by a restart", function()
    local node = deploy("function main:run() self:sleep(1) print('spinning') while true do end end", SHORT)
    node:start("/main")
    node:advance(1)
    local logged = #node:logs()
    node:restart()
    local seen = node:inspect("/main")
    assert.are.same({ "stalled", "limit" }, { seen.status, seen.error.code })
    assert.is_true(#node:logs() <= logged)
  end)

  it("does not count against the steps before and after it", function()
    local node = deploy([[
      function main:run()
        for _ = 1, 100 do
          for _ = 1, 2e5 do end
          self:sleep(0)
        end
        return "done"
      end
    ]], SHORT)
    assert.are.equal("done", node:main())
  end)
end)

modes.describe_once("a step that takes too much memory", function(deploy)
  for what, body in pairs {
    ["tables"] = "local all = {} while true do all[#all + 1] = {} end",
    ["a string that doubles"] = "local text = 'x' while true do text = text .. text end",
    ["string.rep"] = "string.rep('x', 1 << 40)",
    ["string.rep, past what an integer holds"] = "string.rep('xyz', math.maxinteger, ',')",
    ["string.pack"] = "string.pack('c2000000000', '')",
    ["gsub"] = "local text = ('x'):rep(1 << 16) text:gsub('.', text)",
    ["pcall, returning afterwards"] = "pcall(string.rep, 'x', 1 << 40) return 'alive'",
    ["coroutines"] = "local all = {} while true do all[#all + 1] = coroutine.create(spin) end",
    ["the state"] = "for i = 1, math.maxinteger do self.state[i] = { i } end",
    ["sends"] = "local text = ('x'):rep(1 << 16) while true do self:send('/trace', 'note', text) end",
    ["spawns"] = "while true do self:spawn('idle') end",
    ["requests"] = "while true do self:request('/trace', 'note') end",
    ["timers"] = "local text = ('x'):rep(1 << 16) while true do self:after(1, 'x', text) end",
    ["log lines"] = "local text = ('x'):rep(1 << 10) while true do print(text) end",
  } do
    it("is stopped with limit in " .. what, function()
      local err = error_of(deploy, body, SMALL)
      assert.are.equal("limit", err.code)
      assert.matches("memory", err.message)
    end)
  end

  it("is not one that only makes garbage, or whose neighbours hold much", function()
    local node = deploy([[
      function main.on:work(i)
        for _ = 1, 20 do local _ = ("x"):rep(1 << 20) end
        self.state[i] = ("x"):rep(2 << 20)
        return i
      end
    ]], SMALL)
    node:start("/main")
    for i = 1, 8 do assert.are.equal(i, node:call("/main", "work", i)) end
  end)

  it("is not one that only says so", function()
    assert.are.equal("failed", error_of(deploy, "error('not enough memory', 0)").code)
  end)
end)

modes.describe_once("a script cannot overflow the stack", function(deploy)
  for what, body in pairs {
    ["recursion"] = "local function deep() return 1 + deep() end deep()",
    ["pcall"] = "local function deep() error(select(2, pcall(deep)), 0) end deep()",
    ["__index"] = "return setmetatable({}, { __index = function(t, key) return t[key + 1] + 1 end })[1]",
    ["__tostring"] = "tostring(setmetatable({}, { __tostring = tostring }))",
    ["a ring of __call"] = "local t = {} setmetatable(t, { __call = t })()",
    ["gsub"] = "local function deep() return (('a'):gsub('a', deep)) end deep()",
    ["table.sort"] = "local function deep() table.sort({ 1, 2 }, deep) end deep()",
    ["coroutines"] = "local function deep() coroutine.wrap(deep)() end deep()",
    ["coroutine.close"] = [[
      local last
      for _ = 1, 20000 do
        local before = last
        last = coroutine.create(function()
          local _ <close> = closing(function() if before then assert(coroutine.close(before)) end end)
          coroutine.yield()
        end)
        coroutine.resume(last)
      end
      assert(coroutine.close(last))]],
    ["a pattern"] = "string.find(('a'):rep(1e5), ('a?'):rep(1e5))",
    ["nested source"] = "assert(load('return ' .. ('('):rep(1e5) .. '1'))",
    ["naming a long chain of fields"] = [[
      local ring = {}
      ring.a = ring
      assert(load("local t = ... return t" .. (".a"):rep(3e5) .. ".b.c"))(ring)]],
    ["unpack"] = "return select('#', table.unpack({}, 1, 1e8))",
  } do
    it("by " .. what, function() assert.are.equal("failed", error_of(deploy, body).code) end)
  end
end)

modes.describe_once("string.rep", function(deploy)
  it("makes nothing, any number of times, at once", function()
    assert.are.equal("", deploy("function main:run() return (''):rep(math.maxinteger) end", SHORT):main())
  end)
end)
