local modes = require "spec.support.modes"
local stemma = require "stemma"

-- Stricter than Busted's `same`, for which 1 is 1.0, and 0.0 is -0.0.
local function identical(a, b)
  if math.type(a) == "float" then return math.type(b) == "float" and ("d"):pack(a) == ("d"):pack(b) end
  if type(a) ~= "table" or type(b) ~= "table" then return a == b and math.type(a) == math.type(b) end
  for key, value in pairs(a) do
    if not identical(value, b[key]) then return false end
  end
  for key in pairs(b) do
    if a[key] == nil then return false end
  end
  return true
end

local SCALARS = {
  function() return math.random(0) >> math.random(0, 63) end,
  function() return -(math.random(0) >> math.random(1, 63)) end,
  function() return math.random(9) + 0.0 end,
  function() return math.random() end,
  function() return math.random(2) == 1 end,
  function() return string.char(math.random(0, 255)):rep(math.random(0, 300)) end,
}

local function random_scalar() return SCALARS[math.random(#SCALARS)]() end

-- Tables in `made` turn up again, so that parts of a value are shared.
local function random_value(levels, made)
  local kind = levels == 0 and 1 or math.random(4)
  if kind == 1 then return random_scalar() end
  if kind == 2 and made[levels] then return made[levels] end
  local value = {}
  for i = 1, math.random(0, 20) do
    value[kind == 3 and i or random_scalar()] = random_value(levels - 1, made)
  end
  made[levels] = value
  return value
end

modes.describe("a message", function(deploy)
  -- `main:run` answers with what sending the value of `build` raised.
  local function refusal(build, limits)
    return deploy([[function main:run()
      local function build() ]] .. build .. [[ end
      local err = raised(function() self:send("/trace", "ignored", build()) end)
      return { code = err.code, message = err.message }
    end]], limits):main()
  end

  local RELAY = [[
    function main:init() self:spawn("/idle:far") end
    function main.on:relay(value) return self:call("/idle:far", "echo", value) end
  ]]

  it("carries every kind of scalar unchanged", function()
    local node = deploy(RELAY)
    node:start("/main")
    local scalars = { false, true, math.maxinteger, math.mininteger, 1.0, -0.0, 0.1, math.huge, "", "\0\255" }
    for _, value in ipairs(scalars) do
      assert.is_true(identical(value, node:call("/main", "relay", value)))
    end
    assert.is_true(identical(scalars, node:call("/main", "relay", scalars)))
    assert.is_nil(node:call("/main", "relay", nil))
    local nan = node:call("/main", "relay", 0 / 0)
    assert.is_true(nan ~= nan)
  end)

  it("carries random values unchanged", function()
    local node = deploy(RELAY)
    node:start("/main")
    math.randomseed(1)
    for round = 1, 25 do
      local value = { random_value(3, {}) }
      assert.is_true(identical(value, node:call("/main", "relay", value)), "round " .. round)
    end
  end)

  it("carries tables with holes and with mixed keys", function()
    local node = deploy(RELAY)
    node:start("/main")
    local as_many_keys_as_its_length = { 1, nil, 3, x = 1 }
    local tables = { { 1, nil, 3 }, { "near", [1000000] = "far" }, { [0] = 0, 1 }, { 1, ["2"] = 2 } }
    for _, value in ipairs { as_many_keys_as_its_length, table.unpack(tables) } do
      assert.is_true(identical(value, node:call("/main", "relay", value)))
    end
  end)

  it("tells an empty list from an empty table, and keeps null", function()
    local node = deploy(RELAY)
    local value = { list = stemma.list(), plain = {}, gaps = { 1, stemma.null, 2 } }
    local answer = node:call(node:start("/main"), "relay", value)
    assert.are.equal('{"gaps":[1,null,2],"list":[],"plain":{}}', stemma.json.encode(answer))
  end)

  it("is a copy, taken when it is sent", function()
    assert.are.same({ 2, { { n = 1 } } }, deploy([[function main:run()
      local idle, mine = self:spawn("idle"), { n = 1 }
      self:send(idle, "add", mine)
      mine.n = 2
      self:call(idle, "echo", mine).n = 3
      return { mine.n, self:query(idle, "items") }
    end]]):main())
  end)

  it("may be a top-level constant, part of the state or a caught error", function()
    assert.are.same({ { vat = { 20 } }, { 1, 2 }, "not_found" }, deploy([[
      local RATES = { vat = { 20 } }
      function main:run()
        self.state.items = { 1, 2 }
        local answer = self:call(self:spawn("idle"), "echo",
          { RATES, self.state.items, raised(self.call, self, "/idle:none", "echo") })
        return { answer[1], answer[2], answer[3].code }
      end
    ]]):main())
  end)

  for _, case in ipairs {
    { "a function", "return { order = { callback = print } }", ".order.callback is a function" },
    { "a coroutine", "return { {}, { ['a b'] = coroutine.create(print) } }", '[2]["a b"] is a coroutine' },
    { "a future", "return { child = self:spawn('idle') }", ".child is a" },
    { "a user's metatable", "return { it = setmetatable({}, {}) }", ".it is a table with a metatable" },
    { "a table as a key", "return { set = { [{}] = true } }", ".set has a key that is a table" },
    { "a cycle", "local t = {} t.again = t return t", ".again makes a cycle" },
    { "a cycle longer than a message may be deep",
      "local first = {} local last = first for _ = 1, 500 do last = { last } end first[1] = last return last",
      "makes a cycle" },
    { "several faults, of which it names the first",
      "local t = { a = ('x'):rep(1 << 24) } for i = 10, 99 do t['k' .. i] = print end return t",
      ".k10 is a" },
  } do
    it("is bad_value, with the place and the key path, if it has " .. case[1], function()
      local err = refusal(case[2])
      assert.are.equal("bad_value", err.code)
      assert.matches("script.lua:3: ", err.message, 1, true)
      assert.matches(case[3], err.message, 1, true)
    end)
  end

  it("may be 100 levels deep and no more", function()
    local nest = "local t = {} for _ = 2, %d do t = { t } end return t"
    assert.are.equal("nothing", refusal(nest:format(100)).code)
    assert.are.equal("limit", refusal(nest:format(101)).code)
  end)

  it("is too deep if a table that fits in one place is too deep in another", function()
    local build = "local t = { { ('x'):rep(1000) } } return { t, %s }"
    assert.are.equal("nothing", refusal(build:format("{ t }"), { message_levels = 4 }).code)
    assert.are.equal("limit", refusal(build:format("{ { t } }"), { message_levels = 4 }).code)
  end)

  it("may be as large as the setting and no more", function()
    local limits = { message_bytes = 2000 }
    assert.are.equal("nothing", refusal("return ('x'):rep(1997)", limits).code)
    assert.are.equal("limit", refusal("return ('x'):rep(1998)", limits).code)
    assert.are.equal("limit", refusal("return { ('x'):rep(2000):byte(1, -1) }", limits).code)
  end)

  it("is too large if a few shared tables would unfold without end", function()
    local err = refusal("local t = {} for _ = 1, 90 do t = { t, t } end return t")
    assert.are.equal("limit", err.code)
    assert.matches("larger than", err.message)
  end)

  it("from a client is checked in the same way", function()
    local node = deploy()
    local err = node:error_of("call", node:start("idle"), "echo", { order = { setmetatable({}, {}) } })
    assert.are.equal("bad_value", err.code)
    assert.matches(".order[1] is a table with a metatable", err.message, 1, true)
  end)
end)

describe("a time", function()
  local time = stemma.time

  it("is Unix seconds, an integer if it is whole", function()
    assert.is_true(identical(86400, time.parse("1970-01-02T00:00:00Z")))
    assert.is_true(identical(0.25, time.parse("1970-01-01T00:00:00.250Z")))
    assert.are.equal("1970-01-02T01:00:00+01:00", time.format(86400, "Europe/Paris"))
  end)

  it("takes years, months and days", function()
    assert.are.equal("1971-03-04T00:00:00Z", time.format(time.add(0, { years = 1, months = 2, days = 3 })))
  end)

  it("refuses a misspelt unit, and an amount that is not whole", function()
    for span, cause in pairs { [{ day = 1 }] = 'no unit "day"', [{ days = 1.5 }] = "whole number" } do
      local _, err = pcall(time.add, 0, span)
      assert.are.equal("bad_value", err.code)
      assert.matches(cause, err.message, 1, true)
    end
  end)
end)
