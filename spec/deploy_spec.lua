local files = require "spec.support.files"
local modes = require "spec.support.modes"
local shell = require "spec.support.shell"

local HEAD = 'local stemma = require "stemma"\nlocal order = stemma.process("order")\n'
local LIMITS = { ["CPU time"] = { step_time = "30ms" }, memory = { step_bytes = 4 << 20 } }

local function assert_refused(node, what, ...)
  local before = node:versions()
  local err = node:error_of("deploy", what)
  assert.are.equal("bad_script", err.code)
  for _, part in ipairs { ... } do assert.matches(part, err.message, 1, true) end
  assert.are.same(before, node:versions())
end

modes.describe_once("a deploy is refused, with the file, line and cause,", function(deploy)
  for line, cause in pairs {
    ["function order:run() return 1 + end"] = "unexpected symbol",
    ['local name = "unfinished'] = "unfinished string",
    ["local rate = nil + 1"] = "arithmetic",
    ['error { code = "unready", message = "no rates" }'] = "no rates",
    ['stemma.process("a", { on_demnd = true })'] = "did you mean 'on_demand'",
    ['stemma.process("a", { durable = "no" })'] = "true or false",
    ['stemma.process("a", { upgrade = "always" })'] = '"manual" or "auto"',
    ['stemma.process("a", { on_bug = true })'] = '"stall" or "fail"',
    ['stemma.process("a", { keep = "a week" })'] = "not a duration",
    ['stemma.process("a", { "private" })'] = "options have names",
    ['stemma.process("a", "private")'] = "options are a table",
    ['stemma.process("a/b")'] = "a/b",
    ["stemma.process()"] = "takes a name",
    ['stemma.process("order")'] = "already defined at order.lua:2",
    ["function order.when:endded() end"] = "did you mean 'ended'",
    ["function order.handle:pay() end"] = "handle",
    ["function order.on:pay() end function order.on:pay() end"] = "defined twice",
    ["order.on.pay = 5"] = "must be a function",
    ["order.run = {}"] = "must be a function",
    ["order.on = {}"] = "built in",
    ["function order:call() end"] = "shadow the built-in self.call",
    ["function order:sleep() end"] = "shadow the built-in self.sleep",
    ["order.state = {}"] = "shadow the built-in self.state",
    ["function order:path() end"] = "shadow the built-in self.path",
    ["function order:run() total = 1 end"] = "the global 'total'",
    ["function order:run() function helper() end end"] = "the global 'helper'",
    ["local n = 0 function order.on:add() n = n + 1 end"] = "the local 'n'",
    ["local n function order.on:add() return function() n = 1 end end"] = "the local 'n'",
    ["local cache = {} function order.query:get() cache.last = 1 end"] = "'cache.last'",
    ["local n local function bump() n = 1 end function order:run() bump() end"] = "self.state",
    ['require "absent"'] = "module 'absent' not found",
    ['require "../secret"'] = "beside or below",
    ['require "/etc/passwd"'] = "beside or below",
    ['require "order"'] = "circular require",
    ["local began = os.time()"] = "load",
    ["local lucky = math.random()"] = "load",
    ["while true do pcall(function() while true do end end) end"] = "CPU time",
    ["local all = {} while true do all = { all } end"] = "memory",
    ["local function deep() return 1 + deep() end deep()"] = "stack overflow",
  } do
    it("for " .. line, function()
      local node = deploy(nil, LIMITS[cause])
      assert_refused(node, { ["order.lua"] = HEAD .. line }, "order.lua:3:", cause)
    end)
  end

  it("for a fault in a file that is required, also if only a handler requires it", function()
    local node, broken = deploy(), "\nreturn {,}"
    for _, use in ipairs { 'require "lib.tax"', 'function order:run() return require "lib.tax" end' } do
      assert_refused(node, { ["order.lua"] = HEAD .. use, ["lib/tax.lua"] = broken }, "lib/tax.lua:2:")
    end
  end)

  it("for a process that two files define", function()
    assert_refused(deploy(), { ["a.lua"] = HEAD, ["b.lua"] = HEAD }, "b.lua:2", "already defined at a.lua:2")
  end)

  it("for a handler that one file adds to the process of another", function()
    local more = 'local order = require "order"\nfunction order.on:pay() end'
    local sources = { ["order.lua"] = HEAD .. "return order", ["more.lua"] = more }
    assert_refused(deploy(), sources, "more.lua:2:", "belongs to order.lua")
  end)

  it("for a file whose name is long", function()
    local name = "billing/subscriptions/renewals/european_union/value_added_tax_order.lua"
    assert_refused(deploy(), { [name] = HEAD .. "return {,}" }, "value_added_tax_order.lua:3:")
  end)

  it("for bytecode", function()
    assert_refused(deploy(), { ["order.lua"] = string.dump(function() end) }, "order.lua", "escape byte")
    assert_refused(deploy(), { ["order.lua"] = "\27[32mreturn" }, "order.lua", "escape byte")
  end)

  it("for a file in UTF-16", function()
    assert_refused(deploy(), { ["order.lua"] = "\xff\xfe" .. HEAD:gsub(".", "%0\0") }, "order.lua", "UTF-8")
  end)

  it("for files that define no process", function()
    assert_refused(deploy(), { ["order.lua"] = "" }, "no process is defined")
  end)
end)

modes.describe_once("a deploy takes", function(deploy)
  it("a file that builds its constants as it loads, and functions that change their own locals", function()
    local node = deploy [[
      local SQUARES, count = {}, 0
      local function add() count = count + 1 SQUARES[count] = count * count end
      for _ = 1, 3 do add() end
      LIMIT = 10
      local function counter() local n = 0 return function() n = n + 1 return n end end
      function main:run()
        local take = counter()
        return SQUARES[take() + take()] + LIMIT + count
      end
    ]]
    assert.are.equal(22, node:main())
  end)

  local GREETER = HEAD .. 'local words = require "lib.mots clés"\n'
    .. "function order.on:greet() return words.hello .. [[\nÅsa]] end\n"
    .. "function order.on:trip() return nil + 1 end\n"

  for how, save in pairs {
    ["as it is"] = function(text) return text end,
    ["with a byte order mark"] = function(text) return "\xef\xbb\xbf" .. text end,
    ["with CRLF"] = function(text) return (text:gsub("\n", "\r\n")) end,
    ["with a byte order mark and CRLF"] = function(text) return "\xef\xbb\xbf" .. text:gsub("\n", "\r\n") end,
    ["with no last line end"] = function(text) return text:sub(1, -2) end,
  } do
    it("a file or folder, with accents and spaces in its path, saved " .. how, function()
      local folder <close> = files.scratch()
      local file = folder:write("Mes données/l'été 2030.lua", save(GREETER))
      folder:write("Mes données/lib/mots clés.lua", save('return { hello = "Grüß " }\n'))
      for _, place in ipairs { file, folder.path .. "/Mes données", folder.path .. "/Mes données/" } do
        local node = deploy()
        node:deploy(place)
        assert.are.equal("Grüß Åsa", node:call(node:start("/order"), "greet"))
        assert.matches("l'été 2030.lua:6:", node:error_of("call", "/order", "trip").message, 1, true)
      end
    end)
  end

  it("a file with a #! line, which it counts", function()
    assert_refused(deploy(), { ["order.lua"] = "#!/usr/bin/env stemma\n" .. HEAD .. "?" }, "order.lua:4:")
  end)

  it("a folder without its specs and hidden files, and then needs it no more", function()
    local node = deploy()
    do
      local folder <close> = files.scratch()
      folder:write("shop/order.lua", HEAD .. 'function order:run() return require "rate" end')
      folder:write("shop/rate.lua", "return 7")
      for _, name in ipairs { "order_spec.lua", "spec/a.lua", ".#order.lua", ".git/a.lua", "notes.txt" } do
        folder:write(name, "not Lua")
      end
      node:deploy(folder.path)
    end
    node:restart()
    assert.are.equal(7, node:result(node:start("order")))
  end)
end)

describe("a global that nothing sets", function()
  it("gets a warning, once, unless the code only tests it", function()
    local folder <close> = files.scratch()
    folder:write("lib.lua", "return function()\n  return stemma.null, RATE, (unpack or table.unpack), jit == nil\nend")
    folder:write("order.lua", HEAD .. 'stemma.process("other")\nrequire "lib"\nRATE = 2\nfunction order:run() f() end')
    local warnings = { "lib.lua:2: the global 'stemma' is always nil", "order.lua:6: the global 'f' is always nil" }
    local node <close> = require("stemma.testing").new()
    assert.are.same(warnings, node:deploy(folder.path)[1].warnings)
    assert.is_nil(node:deploy { ["order.lua"] = HEAD .. "function order:run() return type(order) end" }[1].warnings)
    local done = shell.run { shell.STEMMA, "check", folder.path }
    assert.are.equal(0, done.status)
    assert.are.equal("warning: " .. table.concat(warnings, "\nwarning: ") .. "\n", done.out:match("warning.*"))
  end)
end)

describe("a wrong script on the command line", function()
  for _, command in ipairs { "check", "run" } do
    it("makes " .. command .. " exit 2, with the file and line", function()
      local folder <close> = files.scratch()
      local file = folder:write("order.lua", HEAD .. "function order:run() total = 1 end")
      local done = shell.run { shell.STEMMA, command, file }
      assert.are.same({ 2, "" }, { done.status, done.out })
      assert.matches("order.lua:3:", done.err, 1, true)
    end)
  end
end)
