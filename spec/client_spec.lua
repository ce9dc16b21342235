-- The clients of a running server: stemma.client, the commands and the REPL.
local client = require "stemma.client"
local files = require "spec.support.files"
local program = require "spec.support.program"
local raised = require "spec.support.raised"
local servers = require "spec.support.server"
local shell = require "spec.support.shell"
local stemma = require "stemma"
local transcript = require "spec.support.transcript"

local server

local function serve() server = servers.start { path = program.SHOP } end
local function stop() local _ <close> = server end
local function env() return { "STEMMA_URL=" .. server.url, "STEMMA_TOKEN=" .. server.token } end

local function output(words)
  local done = server:run(words)
  assert.are.same({ 0, "" }, { done.status, done.err })
  return done.out
end

local function fails(text, words)
  local done = server:run(words)
  assert.matches(text, done.err, 1, true)
  assert.are.same({ 1, "" }, { done.status, done.out })
end

local function follow(...)
  local settings = env()
  return shell.start { "env", settings[1], settings[2], shell.STEMMA, ... }
end

describe("stemma.client #threads", function()
  before_each(serve)
  after_each(stop)

  it("carries values, paths and errors whole", function()
    local node <close> = server:client()
    local path = "/" .. stemma.path("account", "a/b é?&=+%")
    local value = { math.mininteger, 1.0, "\255\0", stemma.list(), {}, stemma.null, { [2.5] = true } }
    for _, operation in ipairs { "call", "query" } do
      local echoed = node[operation](node, path, "echo", value)
      assert.are.same(value, echoed)
      assert.are.equal("[1.0,[],{}]", stemma.json.encode { echoed[2], echoed[4], echoed[5] })
    end
    assert.are.equal(path, node:list({ limit = 1e3 })[1].path)
    local err = raised(node.call, node, path, "deposit", { amount = -1 })
    assert.are.same({ code = "negative", message = "not below zero", amount = -1, source = path }, err)
    assert.are.equal("timeout", raised(node.call, node, path, "nap", "1h", { timeout = 0.01 }).code)
  end)

  it("deploys a file with what it requires, and reads no other", function()
    local node <close> = server:client()
    local folder <close> = files.scratch()
    local app = folder:write("é p/app.lua", 'local p = require("stemma").process("p"); p.run = require "lib.run"')
    folder:write("é p/lib/run.lua", "return function() return 7 end")
    folder:write("é p/broken.lua", "(")
    assert.are.same({ { process = "p", version = 1, file = "app.lua", changed = true } }, node:deploy(app))
    assert.are.equal(7, node:start("p", nil, { wait = true }))
    assert.matches("broken.lua:1:", raised(node.deploy, node, folder.path .. "/é p").message)
    assert.are.equal("not_found", raised(node.deploy, node, folder.path .. "/none").code)
  end)

  it("repeats nothing under an idempotency key, which stays one header", function()
    local node <close> = server:client()
    for _ = 1, 2 do
      assert.are.equal(5, node:call("/account:a", "deposit", { amount = 5 }, { idempotency_key = "k 1" }))
    end
    local forged = { idempotency_key = "k\r\nA: b" }
    assert.are.equal("bad_value", raised(node.send, node, "/account:a", "echo", 1, forged).code)
    assert.are.equal("bad_value", raised(client.connect, server.url, "t\r\nA: b").code)
  end)

  it("tells a request that was never sent from one whose outcome is unknown", function()
    local node <close> = server:client()
    local after = node:watch("/account:a")[1].sequence
    local job <close> = follow("call", "/account:a", "nap", '"1h"')
    repeat until #node:watch("/account:a", { after = after }) > 0
    server.job:kill()
    assert.matches("^stemma: unknown_outcome: ", select(2, job:wait()))
    assert.are.equal("unavailable", raised(node.send, node, "/account:a", "echo").code)
    local wrong <close> = client.connect("file:///nowhere", "t")
    assert.are.equal("bad_value", raised(wrong.list, wrong).code)
  end)
end)

describe("an operation as a command #threads", function()
  before_each(serve)
  after_each(stop)

  it("prints users' values as JSON, and the rest for people unless asked", function()
    assert.are.equal("/order:1\n", output { "start", "/order:1", '"tea"' })
    assert.are.equal('"/order:2"\n', output { "start", "/order:2", "--json" })
    assert.are.equal('"open"\n', output { "query", "/order:1", "status" })
    assert.are.equal("ok\n", output { "send", "/order:1", "pay" })
    assert.are.equal('"tea"\n', output { "result", "/order:1" })
    assert.are.equal('"x"\n', output { "start", "main", "--wait", "30", '"x"' })
    assert.are.equal("[1]\n", output { "call", "/account:a", "echo", "-", input = "[1]" })
    assert.are.equal("/order:2   v1  running\n└─ ship:1  v1  running\n", output { "tree", "/order:2" })
    assert.matches("\nstatus +completed\n.*\nresult +\"tea\"\n$", output { "inspect", "/order:1" })
    assert.matches('^STEP +TIME +WHAT +OUTCOME\n1 +%S+Z +run "tea" +waiting\n2 +%S+Z +message pay', output {
      "history", "/order:1" })
  end)

  it("exits 1 with the code and message", function()
    fails("stemma: not_found: ", { "inspect", "/order:1" })
    fails("stemma: negative: not below zero", { "call", "/account:a", "deposit", '{"amount": -1}' })
    fails("stemma: bad_value: payload: bad JSON", { "call", "/account:a", "deposit", "{amount: 1}" })
    fails("stemma: bad_value: ", { "call", "/account:a", "nan" })
    fails("stemma: limit: ", { "inspect", "/a:" .. ("é"):rep(9000) })
    fails('unknown status "asleep"', { "list", "--status", "asleep" })
  end)

  it("finds the token in the data folder", function()
    local without = { "STEMMA_URL=", "STEMMA_TOKEN=" }
    local data <close> = files.scratch()
    fails("set STEMMA_TOKEN", { "list", "--url", server.url, "--data", data.path, env = without })
    data:write("token", server.token .. "\r\n")
    local listed = output { "list", "--url", server.url .. "/", "--data", data.path, env = without }
    assert.are.equal("no instances\n", listed)
  end)

  it("takes each example of its help", function()
    local folder <close> = files.scratch()
    for name in output({ "--help" }):match("On a running server:(.*)"):gmatch("\n  (%l+) ") do
      local help = output { name, "--help" }
      local example = help:match("\nExample:\n  stemma ([^\n]*)"):gsub("/var/backups/stemma", folder.path)
      if help:find("--once", 1, true) then example = example .. " --once" end
      if name == "result" then example = example .. " --timeout 1ms" end
      local done = shell.run { "sh", "-c", 'env "$1" "$2" "$0" ' .. example, shell.STEMMA, table.unpack(env()) }
      assert.is_true(done.status == 0 or done.status == 1 and not done.err:find("bad_value"), example .. done.err)
    end
  end)

  it("pages a list", function()
    for _, id in ipairs { "a", "b;", "c" } do output { "call", "/account:" .. id, "echo" } end
    local first = server:run { "list", "--limit", "2" }
    assert.matches("^PATH +VERSION +STATUS\n/account:a +1 +running\n/account:b; +1 +running\n$", first.out)
    assert.matches("--after '/account:b;'\n", first.err, 1, true)
    assert.matches("^PATH[^/]*/account:c [^/]*$", output { "list", "--limit", "2", "--after", "/account:b;" })
    assert.are.equal(output { "list", "--json" }, output { "list", "--limit", "1", "--all", "--json" })
  end)

  it("upgrades page by page, within its limit #slow", function()
    local node <close> = server:client()
    local source = [[local stemma = require "stemma"
      local many = stemma.process("many")
      stemma.process("one")
      function many.on:grow(count) for i = 1, count do self:spawn("one:" .. i) end end]]
    node:deploy { ["many.lua"] = source }
    node:call(node:start("/many"), "grow", 5200)
    node:deploy { ["many.lua"] = source .. " -- changed" }
    assert.matches("dry run", server:run({ "upgrade", "one", "--dry-run", "--limit", "1" }).err)
    local answer = stemma.json.decode(server:run({ "upgrade", "one", "--limit", "5100", "--json" }).out)
    assert.are.same({ 5100, 0 }, { #answer.moved, #answer.stayed })
    assert.matches("\n100 moved, 0 stayed", server:run({ "upgrade", "one" }).out)
  end)

  it("follows the logs, in which a user's text forges no line", function()
    output { "call", "/account:a", "say", '"before"' }
    local job <close> = follow("logs", "--level", "warn")
    assert.matches("Z warn  /account:a v1 before n=1$", job:line())
    output { "call", "/account:a", "say", [["a\nb\u001b"]] }
    assert.matches([[/account:a v1 a\nb\x1b n=1]], job:line(), 1, true)
    assert.are.equal(2, #stemma.json.decode(output { "logs", "/account:a", "--once", "--json" }))
  end)

  it("follows a watch until its instance ends", function()
    local job <close> = follow("watch", "/order:1")
    assert.matches("no instance is there yet", job:line())
    output { "start", "/order:1" }
    output { "send", "/order:1", "pay", "7" }
    local status, rest = job:wait()
    assert.are.equal(0, status)
    assert.matches("/order:1 v1 running\n.*step 2: message pay 7 → returned\n.*/order:1/ship:1 v1 completed\n", rest)
    assert.matches("/order:1 v1 completed\n$", rest)
    assert.is_true(stemma.json.decode(output { "watch", "/order:1", "--json" }).last)
  end)

  it("is completed in bash", function()
    output { "start", "/order:$(x)" }
    local terminal <close> = program.terminal("bash --norc", { "PS1=ready> ", "HISTFILE=", table.unpack(env()) })
    terminal:type("source <(stemma completion bash); echo $((6 * 7))\r", "42\r\n")
    terminal:type("stemma insp\t--js\t/o\t\r", '"path":"/order:$(x)"')
    terminal:type("stemma list --status ru\t--process s\t\r", "/order:$(x)/ship:1  1")
  end)

  it("is a function in the REPL", function()
    local input = 'start("/order:1")\nquery("/order:1", "status")'
    assert.are.equal('"/order:1"\n"open"\n', output { "repl", input = input })
    local terminal <close> = program.terminal("stemma repl", env())
    terminal:expect("stemma> ")
    terminal:type('result("/or\t")\r', "result: 1s")
    terminal:type("\3", "cancelled: interrupted\r\nstemma> ")
    terminal:type('query("/order:1", "status")\r', '"open"')
  end)
end)

describe("docs/operations.md", function()
  local page = files.read("docs/operations.md")

  it("has every operation, with its options", function()
    for name in program.run({ "--help" }).out:match("On a running server:(.*)"):gmatch("\n  (%l+) ") do
      local row = assert(page:match("\n| `" .. name .. "[ `][^\n]*"), name):lower()
      for option in program.run({ name, "--help" }).out:gmatch("\n  %-%-([%l-]+)") do
        local is_general = (" all once idempotency-key json url ca-file data "):find(" " .. option .. " ", 1, true)
        assert(is_general or row:find((option:gsub("-", "_"))), name .. " --" .. option)
      end
    end
  end)

  it("has commands that print what it says #slow", function()
    local orders <close> = servers.start { path = "examples/orders" }
    transcript(page, orders, ".")
  end)
end)
