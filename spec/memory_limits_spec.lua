-- Values of millions of tiny parts, on each way in and out. A tree or a Lua table of one is 24 to 72 times its size.
local files = require "spec.support.files"
local shell = require "spec.support.shell"
local stomp = require "spec.support.stomp"

local COUNT = 4 << 20
local ROOM_KIB = 12 * COUNT >> 10 -- For the copies on the way, and the server itself.
local MSGPACK = { ["Content-Type"] = "application/msgpack" }
local PACKED = "\xdd" .. string.pack(">I4", COUNT) .. ("\x80"):rep(COUNT)
local JSON = "[" .. ("{},"):rep(COUNT // 3) .. "{}]"

local SOURCE = [[
  local stemma = require "stemma"
  local box = stemma.process("box", { on_demand = true })
  function box.on:count(value) return #value end
  function box.on:keep(value) self.state.kept = value end
  function box.on:decode(text) return #stemma.json.decode(text) end
  function box.on:fetch(url) return #self:http { url = url }.json end
  function box.query:kept() return self.state.kept and #self.state.kept or 0 end
]]

local function start(step_bytes)
  return stomp.serve { source = SOURCE, config = ("limits = { step_bytes = %q }"):format(step_bytes or "64MiB") }
end

local function assert_small(box, room_kib)
  local peak_kib = box:measure("VmHWM")
  assert(peak_kib < (room_kib or ROOM_KIB) + (32 << 10), ("the peak was %d MiB"):format(peak_kib >> 10))
end

describe("a value of millions of tables #slow", function()
  for _, case in ipairs {
    { "is for nobody", "not_found", "POST /v1/send/nobody/home", PACKED, MSGPACK },
    { "is malformed at its end", "bad_value", "POST /v1/call/box/count", PACKED:sub(1, -2) .. "\xc1", MSGPACK },
    { "is no property", "bad_value", "POST /v1/configure/queue:q", "\x81\xa9max_bytes" .. PACKED, MSGPACK },
    { "is no source", "bad_value", "POST /v1/deploy", "\x81\xa5a.lua" .. PACKED, MSGPACK },
    { "is too much for a step", "limit", "POST /v1/call/box/count", PACKED, MSGPACK },
    { "is too much for a step, as JSON", "limit", "POST /v1/call/box/count", JSON },
    { "is too much to decode", "limit", "POST /v1/call/box/decode", '"' .. JSON .. '"' },
  } do
    it("is refused before the memory is spent if it " .. case[1], function()
      local box <close> = start()
      local headers = { Accept = "application/json", ["Content-Type"] = (case[5] or {})["Content-Type"] }
      assert.are.equal(case[2], box:request(case[3], case[4], headers).code)
      assert_small(box)
      assert.are.equal(2, box:ask("POST /v1/call/box/count", "[{},{}]"))
    end)
  end

  it("is refused as early in a response", function()
    local box <close> = start()
    local listener = assert(require("socket").bind("127.0.0.1", 0))
    local caller <close> = box:connect()
    caller:send("POST /v1/call/box/fetch", ('"http://127.0.0.1:%d/"'):format(select(2, listener:getsockname())))
    listener:settimeout(30)
    local site = assert(listener:accept())
    repeat until assert(site:receive()) == ""
    assert(site:send(("HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s"):format(#JSON, JSON)))
    assert.are.equal("limit", caller:read().code)
    site:close()
    listener:close()
    assert_small(box)
  end)

  it("goes through a queue under a key, and out over STOMP as JSON, as bytes all the way", function()
    local box <close> = start()
    local headers = { ["Content-Type"] = "application/msgpack", ["Idempotency-Key"] = "once" }
    assert.are.equal(200, box:request("POST /v1/send/queue:q/parts", PACKED, headers).status)
    local session <close> = stomp.connect(box)
    session:send("SUBSCRIBE", { id = 1, destination = "/queue/q" })
    assert.is_true(session:message().body == "[" .. ("{},"):rep(COUNT - 1) .. "{}]")
    assert_small(box, 2 * ROOM_KIB)
  end)

  it("takes the command line little memory to send", function()
    local box <close> = start()
    local folder <close> = files.scratch()
    local zeros = folder:write("zeros.json", "[" .. ("0,"):rep(COUNT) .. "0]")
    local done = shell.run { "env", "STEMMA_URL=" .. box.url, "STEMMA_TOKEN=" .. box.token, stomp.PYTHON, "-c", [[
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)]],
      shell.STEMMA, "send", "/queue:q", "parts", "@" .. zeros }
    assert.are.equal(0, done.status, done.err)
    assert.is_true(tonumber(done.out) < ROOM_KIB + (32 << 10), done.out)
  end)

  it("is refused on its way into the state if it fits only outside, and kept if it fits", function()
    local box <close> = start("112MiB")
    assert.are.equal("limit", box:request("POST /v1/call/box/keep", JSON).code)
    assert.are.equal(0, box:ask("GET /v1/query/box/kept"))
    assert_small(box, 2 * 112 << 10)
    assert.are.equal(COUNT // 3 + 1, box:ask("POST /v1/call/box/count", JSON))
    box:ask("POST /v1/call/box/keep", "[" .. ("{},"):rep(699999) .. "{}]")
    assert.are.equal(700000, box:ask("GET /v1/query/box/kept"))
  end)
end)
