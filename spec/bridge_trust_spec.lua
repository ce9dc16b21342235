-- What each side of a bridge lets the other do, and a config that is wrong.
local authority = require "spec.support.authority"
local bridge = require "spec.support.bridge"
local eventually = require("spec.support.server").eventually
local shell = require "spec.support.shell"
local testing = require "stemma.testing"

local EU = "/bridge:eu"
local raised = bridge.raised

local function dead_letter(client)
  return eventually(function() return client:peek("/queue:dead")[1] end)
end

describe("a bridge's rights", function()
  it("are its token's on the far side, and those of its config on the near one", function()
    local pair <close> = bridge.pair { token = { role = "message", path = "/agent:open" },
      bridge = 'role = "read", path = "/agent:shown"' }
    local here, there = pair.here, pair.there
    local back = here:inspect(EU).state.counterpart
    here:call(EU .. "/agent:open", "echo")
    assert.matches("reaches only /agent:open", raised(here, "call", EU .. "/agent:opener", "echo").message)
    assert.matches("needs the role admin", raised(here, "cancel", EU .. "/agent:open").message)
    there:call("/agent:secret", "try", { "call", "/agent:open", "echo" })
    local steps = here:history(EU .. "/agent:open")
    assert.are.equal("(hidden)", steps[#steps].sender)

    here:send(EU .. "/queue:closed", "letter", 5, { headers = { a = 1 } })
    local dead = dead_letter(here)
    assert.are.equal(5, dead.payload)
    assert.are.same({ a = 1, origin = EU .. "/queue:closed", reason = "refused" }, dead.headers)
    bridge.logged(pair.near, "the other side has refused a message")

    here:start("/agent:shown")
    assert.are.same({}, there:query(back .. "/agent:shown", "notes"))
    assert.matches("needs the role message", raised(there, "call", back .. "/agent:shown", "echo").message)
    assert.matches("reaches only", raised(there, "inspect", back .. "/agent:other").message)
  end)

  it("never reach what is private or begins with _, or pass the other side's limits", function()
    local pair <close> = bridge.pair { far = "limits = { message_bytes = 1000, message_levels = 4 }" }
    local here, there = pair.here, pair.there
    local back = here:inspect(EU).state.counterpart
    for client, mount in pairs { [here] = EU, [there] = back } do
      client:start(mount .. "/vault")
      assert.are.equal("refused", raised(client, "call", mount .. "/vault/agent:inside", "echo").code)
      for to, name in pairs { ["/vault/agent:inside"] = "echo", ["/agent:a"] = "_inner" } do
        assert.are.equal("refused", client:call("/agent:s", "try", { "call", mount .. to, name }).value.code)
      end
    end
    assert.are.equal("refused", raised(there, "terminate", back .. "/vault").code)
    assert.are.equal("limit", raised(here, "call", EU .. "/agent:a", "echo", { { { { { 1 } } } } }).code)
    for _, size in ipairs { 2000, 200000 } do
      assert.are.equal("limit", raised(here, "call", EU .. "/agent:a", "echo", ("x"):rep(size)).code)
      assert.are.equal("limit", raised(there, "call", back .. "/agent:a", "large", size).code)
      here:send(EU .. "/agent:a", "note", ("x"):rep(size))
      assert.are.equal(size, #dead_letter(here).payload)
      here:purge("/queue:dead")
    end
  end)
end)

describe("the far side", function()
  local function number(n) return string.pack(">Bi8", 0xd3, n) end
  local function record(fields)
    local packed = { string.pack(">BI2", 0xdc, #fields) }
    for i, field in ipairs(fields) do
      packed[i + 1] = type(field) == "string" and string.pack(">Bs4", 0xc6, field) or number(field)
    end
    return table.concat(packed)
  end
  local function head(key, count) return record { 1, 0, 1 << 24, "/bridge:x", count, 0, 0, 0, key } end
  local function frame(fields) return record { 0, 0, 0 } .. record(fields) end
  local function send(to, name, payload, flags)
    return frame { 1, flags or 0, 0, 0, to, 0, "", 0, 0, 0, 0, name, payload }
  end

  it("takes a batch once, whatever flags it claims, and survives any other", function()
    local far <close> = bridge.far()
    local there = far:client()
    local function exchange(batch)
      local headers = { ["Content-Type"] = "application/msgpack" }
      return far:request("POST /v1/exchange", string.pack(">Bs4", 0xc6, batch), headers).status
    end
    there:start("/vault")
    local batch = head("k", 0) .. send("/agent:a", "note", "\1", -2) .. send("/agent:a", "note", "\xc1")
      .. send("/agent:a", "_inner", "") .. send("/.totals", "note", "") .. send("/agent:a", "note", "\2")
    for _ = 1, 2 do assert.are.equal(200, exchange(batch)) end
    there:call("/agent:a", "echo")
    assert.are.same({ 1, 2 }, there:query("/agent:a", "notes"))
    assert.are.equal(410, exchange(head("k", 9)))
    for _, bad in ipairs { "", "text", head("k", 5) .. "\xdc" } do
      assert.are.equal(400, exchange(bad))
    end

    math.randomseed(1)
    local function any(list) return list[math.random(#list)] end
    local paths = { "", "/agent:b", "/queue:q", "/topic:t", "/topic:t/queue:q", "/vault/agent:inside", "/job:j", "x",
      "/_transaction:1", "/_bridge:1/agent:b", "/agent:b/wisp" }
    local blobs = { "", "\1", "\x80", "\xc1", "\x81\xa6status\1",
      record { "\x80", -1, "a >", -1, 4, 0, 1, 1, 1, -1, -1 },
      record { "", 1, "", 1, 7 }, record { "", 0, "", 1, 9 }, record { 1, 1, "\1", "x", "y" } }
    local function numeral() return any { 0, 0, 1, 3, -1, math.random(1 << 40) } end
    for round = 1, 40 do
      local frames = { head("fuzz" .. round, 0) }
      for i = 1, 100 do
        frames[i + 1] = frame { math.random(0, 27), any { 0, 1, -1 }, numeral(), numeral(), any(paths),
          any { 0, 0, 0, 5 }, any(paths), numeral(), numeral(), numeral(), numeral(), any { "echo", "note", "" },
          any(blobs), any(blobs) }
      end
      assert.are.equal(200, exchange(table.concat(frames)))
    end
    assert.are.same({}, there:inspect("/vault/agent:inside").state)
    far:restart()
    assert.are.same({ payload = 1 }, there:call("/agent:a", "echo", 1))
  end)
end)

describe("a bridge's config", function()
  it("gives a clear error for a wrong token, URL or name, and the token is written nowhere", function()
    local far <close> = bridge.far()
    local near <close> = bridge.near(([[bridges = {
      eu = { url = %q, token = %q },
      token = { url = %q, token = "a-wrong-token" },
      url = { url = %q, token = %q },
      secret = { url = %q, token = { secret = "UNSET" } },
    }]]):format(far.url .. "/", "not-the-near-token", far.url, far.url .. "/elsewhere", far.token, far.url))
    far:stop()
    far.options.token = "not-the-near-token"
    far:start()
    local here = near:client()
    here:call(EU .. "/agent:a", "echo")
    local causes = { token = "401.*the token is wrong", url = "elsewhere answers 401", secret = "no secret UNSET" }
    for name, text in pairs(causes) do
      for _ = 1, 2 do
        local err = raised(here, "call", "/bridge:" .. name .. "/agent:a", "echo")
        assert.are.equal("refused", err.code)
        assert.matches(text, err.message)
      end
      assert.matches(text, here:why("/bridge:" .. name).cause.message)
    end
    assert.matches("no bridge 'us'", raised(here, "call", "/bridge:us/agent:a", "echo").message)
    assert.matches("no bridge 'us'", raised(far:client(), "call", "/bridge:us/agent:a", "echo").message)
    local found = shell.run { "grep", "-rlE", "--exclude=config.lua", "not-the-near-token|a-wrong-token",
      near.folder.path, far.folder.path }
    assert.are.same({ 1, "" }, { found.status, found.out })
  end)

  it("is checked at the start", function()
    for text, eu in pairs {
      ["url is missing"] = { token = "t" },
      ["token is missing"] = { url = "http://127.0.0.1:1" },
      ["url: expected"] = { url = "http://user:password@127.0.0.1:1", token = "t" },
      ["role"] = { url = "http://127.0.0.1:1", token = "t", role = "king" },
      ["tokn"] = { url = "http://127.0.0.1:1", tokn = "t" },
    } do
      assert.matches(text, select(2, pcall(testing.new, { bridges = { eu = eu } })).message)
    end
  end)

  it("leaves the name `bridge` to programs that have no bridges", function()
    local source = {
      ["bridge.lua"] = 'require("stemma").process("bridge", { on_demand = true }).on.hi = function() return 1 end',
    }
    local node <close> = testing.new()
    node:deploy(source)
    assert.are.equal(1, node:call("/bridge:eu", "hi"))
    local bridged <close> = testing.new { bridges = { eu = { url = "http://127.0.0.1:1", token = "t" } } }
    assert.matches("built in", raised(bridged, "deploy", source).message)
  end)

  it("names the authority that vouches for the far side", function()
    local ca <close> = authority.new()
    local far <close> = bridge.far { listen = "127.0.0.1:0", config = authority.setting(ca:issue("far")) }
    local node <close> = testing.new { bridges = {
      eu = { url = far.url, token = far.token, ca_file = ca.file },
      unsure = { url = far.url, token = far.token } } }
    assert.are.same({ payload = 1 }, node:call(EU .. "/agent:a", "echo", 1))
    assert.matches("certificate", raised(node, "call", "/bridge:unsure/agent:a", "echo").message)
  end)
end)
