-- The commands that need no server.
local files = require "spec.support.files"
local json = require("stemma").json
local program = require "spec.support.program"
local shell = require "spec.support.shell"

local SHOP = program.SHOP

local function refused(status, text, words)
  local done = program.run(words)
  assert.matches(text, done.err, 1, true)
  assert.are.same({ status, "" }, { done.status, done.out })
end

describe("stemma run", function()
  it("prints the result as one line of JSON, and logs on stderr", function()
    local done = program.run { "run", SHOP, "main", '{"b": [1, null, 1.0], "a": {}}' }
    assert.are.same({ 0, '{"a":{},"b":[1,null,1.0]}\n' }, { done.status, done.out })
    assert.matches("^%d+%-%d+%-%d+T[%d:.]+Z info  /main v1 began\n$", done.err)
  end)

  it("reads the folder's stemma.conf, unless it is given another config", function()
    local folder <close> = files.scratch()
    folder:write("main.lua", 'local main = require("stemma").process("main")\nfunction main:run(text) return #text end')
    folder:write("stemma.conf", "limits = { message_bytes = 1024 }")
    local input = '"' .. ("x"):rep(2000) .. '"'
    refused(2, "limit of 1024 bytes", { "run", folder.path, "main", input })
    local other = folder:write("other.conf", "")
    assert.are.equal("2000\n", program.run({ "run", folder.path, "main", input, "--config", other }).out)
    folder:write("stemma.conf", "limts = {}")
    for _, command in ipairs { "run", "check", "repl" } do refused(2, "stemma.conf", { command, folder.path }) end
  end)

  it("takes a negative number, a file or standard input as INPUT", function()
    local folder <close> = files.scratch()
    local saved = folder:write("é i.json", '\239\187\191{\r\n"a": 1}\r\n')
    assert.are.equal("null\n", program.run({ "run", SHOP }).out)
    assert.are.equal("-5\n", program.run({ "run", SHOP, "main", "-5" }).out)
    assert.are.equal('{"a":1}\n', program.run({ "run", SHOP, "/main:1", "@" .. saved }).out)
    assert.are.equal("[2]\n", program.run({ "run", SHOP, "main", "-", input = "[2]" }).out)
  end)

  it("exits 1 with the whole error if it fails", function()
    refused(1, "stemma: no: not today reason=7 (from /main)\n", { "run", SHOP, "main", '"fail"' })
  end)

  it("exits 1 if JSON cannot hold the result", function()
    refused(1, "stemma: bad_value: ", { "run", SHOP, "main", '"nan"' })
  end)

  it("exits 1 at once, with why, if nothing can ever happen", function()
    refused(1, "/order/ship:1 v1 running\n  run at shop.lua:20 waits for a condition\n", { "run", SHOP, "order" })
  end)

  it("exits 1 at once if any instance stalls, and again on the same data", function()
    local folder <close> = files.scratch()
    local script = folder:write("a.lua", [[local stemma = require "stemma"
      local other, main = stemma.process("other"), stemma.process("main")
      function other:run() error("oops") end
      function main:run() self:spawn("/other"); self:sleep("1d") end]])
    for _ = 1, 2 do
      refused(1, "/other v1 stalled\n  failed: a.lua:3: oops", { "run", script, "--data", folder.path })
    end
  end)

  it("goes on after a stall once a fix upgrades the instance", function()
    local folder <close> = files.scratch()
    local source = 'local main = require("stemma").process("main", { upgrade = "auto" })\nfunction main:run() %s end'
    for _, case in ipairs { { 'error("oops")', "" }, { "return 7", "7\n" } } do
      local script = folder:write("a.lua", source:format(case[1]))
      assert.are.equal(case[2], program.run({ "run", script, "--data", folder.path .. "/data" }).out)
    end
  end)

  it("exits 1 if the result cannot be written", function()
    local done = shell.run { "sh", "-c", '"$0" run "$1" >/dev/full', shell.STEMMA, SHOP }
    assert.are.equal(1, done.status)
    assert.matches("cannot write the answer", done.err)
  end)

  it("takes limits", function()
    refused(2, "limit: INPUT", { "run", SHOP, "main", "[[1]]", "--limit", "message_levels=1" })
    refused(2, "limit: INPUT", { "run", SHOP, "main", '"12345"', "--limit=message_bytes=4" })
  end)

  for text, words in pairs {
    ["PATH is missing"] = {},
    ["cannot read nowhere.lua"] = { "nowhere.lua" },
    ['unknown process "mian"; expected account, main, order or ship'] = { SHOP, "mian" },
    ["/main/ship is no root"] = { SHOP, "main/ship" },
    ["INPUT: bad JSON at line 1, column 2"] = { SHOP, "main", "{x" },
    ["INPUT: text needs quotes"] = { SHOP, "main", "tea" },
    ["cannot read nowhere.json"] = { SHOP, "main", "@nowhere.json" },
    ['"2" is one argument too many'] = { SHOP, "main", "1", "2" },
    ['unknown option "--fast"'] = { SHOP, "--fast" },
    ["unknown option \"-x\""] = { SHOP, "-x" },
    ["--data needs a value"] = { SHOP, "--data", "--virtual-time" },
    ["--virtual-time takes no value"] = { SHOP, "--virtual-time=1" },
    ["--workers: expected a whole number from 1 to 64"] = { SHOP, "--workers", "0" },
    ['unknown limit "size"'] = { SHOP, "--limit", "size=1" },
    ["expected NAME=VALUE"] = { SHOP, "--limit", "5" },
  } do
    it("exits 2 for a wrong call: " .. text, function() refused(2, text, { "run", table.unpack(words) }) end)
  end
end)

describe("stemma check", function()
  it("lists the processes, and runs none", function()
    local done = program.run { "check", SHOP }
    assert.are.same({ 0, "" }, { done.status, done.err })
    assert.matches("ok +order +shop.lua\n", done.out)
    assert.are.equal("account", json.decode(program.run({ "check", SHOP, "--json" }).out)[1].process)
  end)
end)

describe("the program", function()
  it("explains every command, with an example", function()
    local count = 0
    for name in program.run({ "--help" }).out:gmatch("\n  (%l+) ") do
      local done = program.run { name, "--help" }
      assert.are.equal(0, done.status)
      assert.matches("^usage: stemma " .. name .. ".*\nExample:\n  [^\n]*stemma " .. name, done.out)
      count = count + 1
    end
    assert.is_true(count > 25)
    assert.are.equal(program.run({ "call", "-h" }).out, program.run({ "help", "call" }).out)
  end)

  it("exits 2 without a command that it knows", function()
    refused(2, "usage: stemma COMMAND", {})
    refused(2, 'unknown command "rnu\\x1B"', { "rnu\27" })
  end)

  it("tells its version", function() assert.matches("^stemma %d+%.%d+%.%d+\n$", program.run({ "--version" }).out) end)
end)
