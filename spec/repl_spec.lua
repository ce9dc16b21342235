local files = require "spec.support.files"
local program = require "spec.support.program"

local function piped(input, ...) return program.run { input = input, "repl", program.SHOP, "--virtual-time", ... } end

local function prints(expected, input)
  local done = piped(input)
  assert.are.same({ out = expected, err = "", status = 0 }, done)
end

describe("the REPL on a pipe", function()
  it("has the operations as functions, and prints their answers", function()
    prints('"/order:1"\n5\nok\n/order:1   v1  running\n└─ ship:1  v1  running\n', [[
      start("/order:1")
      call("/account:ada", "deposit", { amount = 5 })
      send("/account:ada", "echo")
      tree("/order:1")]])
  end)

  it("prints other values as Lua, with sorted keys", function()
    prints('{ a = { 1, 2.0 }, b = "x\\n" }\nnil\ntrue\n"running"\n', [[
      { b = "x\n", a = { 1, 2.0 } }
      nil, true
      inspect(start("order")).status]])
  end)

  it("breaks a wide table into lines, and gets through a cycle", function()
    local done = piped('t = { long = ("x"):rep(90) }; t.me = t\nt\n')
    assert.matches('^{\n  long = "x+",\n  me = [^\n]*cycle[^\n]*,\n}\n$', done.out)
  end)

  it("reads input of many lines, and keeps locals", function()
    prints("6\n", "local function double(n)\n  return n *\n 2\nend\nlocal three = 3\ndouble(\nthree)")
  end)

  it("reads a file with a byte order mark and CRLF", function()
    prints('"é"\n', '\239\187\191x = "é"\r\n\r\nx\r\n')
  end)

  it("goes on after errors, and then exits 1", function()
    local done = piped('inspect("/no")\nx = = 1\nerror(setmetatable({}, { __index = error }))\n1 + 1\nif x then')
    assert.are.same({ 1, "2\n" }, { done.status, done.out })
    assert.matches("^not_found: .*/no.*\ninput:1: unexpected symbol.*cannot be shown\ninput:1: 'end'", done.err)
  end)

  it("leaves at `exit`", function() prints("1\n", "1\nexit\n2") end)

  it("has the clock, and restarts", function()
    prints("3600.0\n", 'began = now()\nadvance("1h")\nrestart()\nnow() - began')
  end)

  it("deploys its program again", function()
    local folder <close> = files.scratch()
    local script = folder:write("shop.lua", files.read(program.SHOP))
    local done = program.run { "repl", script, input = ([[
      do local file <close> = io.open(%q, "a"); file:write("-- changed") end
      deploy()]]):format(script) }
    assert.matches("order +2 %(new%) +shop.lua", done.out)
  end)

  it("keeps its instances with --data", function()
    local data <close> = files.scratch()
    for _, balance in ipairs { "5\n", "10\n" } do
      assert.are.equal(balance, piped('call("/account:a", "deposit", { amount = 5 })', "--data", data.path).out)
    end
  end)

  it("explains itself", function()
    assert.matches("\n  inspect +Show an instance's", piped("help").out)
    local help = piped("help(call)").out
    assert.are.equal(help, piped("call").out)
    assert.matches("call(path, name, payload?, { timeout, headers, ttl })", help, 1, true)
    assert.matches('call("/account:ada", "deposit", { amount = 5 }, { timeout = "30s" })', help, 1, true)
  end)

  it("exits 2 for a wrong script or call", function()
    assert.are.equal(2, program.run({ "repl", "nowhere.lua" }).status)
    assert.are.equal(2, program.run({ "repl", "--virtual-time" }).status)
  end)
end)

describe("the REPL at a terminal #threads", function()
  local PROMPT = "\nstemma> "

  local function open(env)
    local terminal = program.terminal("stemma repl " .. program.SHOP, env)
    terminal:expect(PROMPT)
    return terminal
  end

  it("completes operations, paths and fields", function()
    local terminal <close> = open()
    terminal:type('start("/order:42")\r', '"/order:42"\r' .. PROMPT)
    terminal:type('insp\t("/o\t/\t").path\r', '"/order:42/ship:1"\r' .. PROMPT)
    terminal:type("stemma.js\t.en\t { 7 }\r", '"[7]"')
    assert.matches("redeliver.*result.*rollback", terminal:type("r\t", "rollback"))
  end)

  it("edits a line, with text that is not ASCII", function()
    local terminal <close> = open()
    terminal:type('"é")\1#(\r', "\n2\r" .. PROMPT)
  end)

  it("remembers input for the next time", function()
    local home <close> = files.scratch()
    for _, keys in ipairs { "6 * 7\r", "\27[A\r" } do
      local terminal <close> = open { "XDG_STATE_HOME=" .. home.path }
      terminal:type(keys, "\n42\r" .. PROMPT)
      terminal:type("\4")
      assert.are.equal(0, (terminal.job:wait()))
    end
  end)

  it("lets Ctrl-C end a wait, a loop or an unfinished input, and goes on", function()
    local terminal <close> = open()
    for _, input in ipairs { 'call("/account:a", "nap", "1h")', "while true do end" } do
      terminal:type("print(6 * 7) " .. input .. "\r", "\n42")
      assert.matches("interrupted", terminal:type("\3", PROMPT))
    end
    terminal:type("if true then\r", "...> ")
    terminal:type("\3", PROMPT)
    terminal:type('call("/account:b", "deposit", { amount = 3 })\r', "\n3\r" .. PROMPT)
  end)

  it("follows a watch until its instance ends", function()
    local terminal <close> = open()
    terminal:type('start("/order:1") call("/order:1", "pay") result("/order:1")\r', PROMPT)
    assert.matches("/order:1 v1 completed", terminal:type('watch("/order:1")\r', "completed\r" .. PROMPT))
    terminal:type('watch("/order:2")\r', "no instance")
    terminal:type("\3", PROMPT)
  end)
end)
