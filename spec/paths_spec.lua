local raised = require "spec.support.raised"
local stemma = require "stemma"
local testing = require "stemma.testing"

describe("stemma.path", function()
  it("leaves ordinary ids as they are", function()
    assert.are.equal("user:ada@example.org", stemma.path("user", "ada@example.org"))
    assert.are.equal("user:Zoë", stemma.path("user", "Zoë"))
    assert.are.equal("order:42", stemma.path("order", 42))
  end)

  it("escapes what would end a segment, or could not be read", function()
    assert.are.equal("user:%25%2F%3A%3F%23%20%0A%00%7F%C2%85%FF",
      stemma.path("user", "%/:?# \n\0\127\u{85}\255"))
  end)

  it("has a spelling for the empty id", function() assert.are.equal("user:%", stemma.path("user", "")) end)

  it("refuses a bad process name, and an id that is no text", function()
    assert.are.equal("bad_value", raised(stemma.path, "a/b", "x").code)
    assert.are.equal("bad_value", raised(stemma.path, "user", nil).code)
    assert.are.equal("bad_value", raised(stemma.path, "user", {}).code)
    assert.are.equal("limit", raised(stemma.path, "user", (" "):rep(10000)).code)
  end)
end)

describe("a path", function()
  local node

  before_each(function()
    node = testing.new()
    node:deploy { ["user.lua"] = [[
      local user = require("stemma").process("user", { on_demand = true })
      function user.on:who() return { id = self.id, path = self.path } end
      function user.on:ask(to) return self:call(to, "who") end
    ]] }
  end)

  after_each(function() node:close() end)

  it("gives any text back as the id", function()
    math.randomseed(1)
    local pieces = { "a", "%", "/", ":", " ", "2F", "é", "\xC3", "\xA9", "\0", "\n", "..", "\u{85}" }
    for _ = 1, 200 do
      local id = ""
      for _ = 1, math.random(0, 5) do id = id .. pieces[math.random(#pieces)] end
      local path = "/" .. stemma.path("user", id)
      assert.are.same({ id = id, path = path }, node:call(path, "who"))
    end
  end)

  it("names one instance however its id is spelt", function()
    local who = { id = "é A:1", path = "/user:é%20A%3A1" }
    for _, spelling in ipairs { "/user:é A:1", "/user:%c3%a9%20%41%3a1", who.path } do
      assert.are.same(who, node:call(spelling, "who"))
      assert.are.same(who, node:call("/user:other", "ask", spelling))
    end
  end)

  for _, case in ipairs {
    { "/user:a//user:b", "empty segment" },
    { "/user:", "id after \":\" is empty" },
    { "/:a", "process name is empty" },
    { "/1st", "not a process name" },
    { "/user:a/", "trailing slash" },
    { "/user:a\nb", "control character" },
    { "/user:100%", "bad escape" },
    { "/user:%zz", "bad escape" },
    { "user:a", "relative" },
    { "/", "alone" },
  } do
    it(("is bad_value, with the cause, as %s"):format(stemma.json.encode(case[1])), function()
      local err = raised(node.call, node, case[1], "who")
      assert.are.equal("bad_value", err.code)
      assert.matches(case[2], err.message, 1, true)
      assert.is_nil(err.message:find("%c"))
    end)
  end

  it("may have 64 segments and no more", function()
    assert.are.equal(("/user"):rep(64), node:call(("/user"):rep(64), "who").path)
    assert.are.equal("limit", raised(node.call, node, ("/user"):rep(65), "who").code)
  end)

  it("may not be of any length", function()
    assert.are.equal("limit", raised(node.call, node, "/user:" .. ("x"):rep(20000), "who").code)
  end)
end)
