local modes = require "spec.support.modes"
local time = require("stemma").time

local PARIS = "Europe/Paris"

local function assert_bad(cause, ok, err)
  assert.is_false(ok)
  assert.are.equal("bad_value", err.code)
  assert.matches(cause, err.message, 1, true)
end

describe("stemma.time", function()
  it("parses the usual forms of ISO 8601, as UTC unless they have an offset", function()
    for text, seconds in pairs {
      ["2030-01-07T00:00:00Z"] = 0, ["2030-01-07"] = 0, ["2030-01-07T09:30"] = 34200,
      ["2030-01-07 09:30:15"] = 34215, ["2030-01-07T01:00:00+01:00"] = 0, ["2030-01-06T19:00-05:00"] = 0,
      ["20300107T000001Z"] = 1, ["2030-01-07T00:00:00.5Z"] = 0.5,
    } do
      assert.are.equal(modes.EPOCH + seconds, time.parse(text), text)
    end
  end)

  it("refuses what is no time", function()
    for _, text in ipairs { "", "tomorrow", "2030-02-30", "2030-13-01", "07/01/2030", "2030-01-07\0" } do
      assert_bad("is not a time", pcall(time.parse, text))
    end
    for _, seconds in ipairs { 0 / 0, math.huge, 1e12, math.mininteger } do
      assert_bad("years 1 to 9999", pcall(time.format, seconds))
    end
    assert_bad("years 1 to 9999", pcall(time.add, 0, { years = math.maxinteger }))
  end)

  it("reads back whatever it formats, in any zone", function()
    math.randomseed(1)
    for _, zone in ipairs { "UTC", PARIS, "Asia/Kathmandu", "America/St_Johns", "-03:30" } do
      for _ = 1, 200 do
        local seconds = math.random(-(1 << 32), 1 << 33) + math.random(0, 3) / 4
        assert.are.equal(seconds, time.parse(time.format(seconds, zone)))
      end
    end
  end)

  it("refuses a zone that is unknown, a file, or different on another machine", function()
    for _, zone in ipairs { "Europe/Pariss", "/etc/localtime", "../UTC", "localtime", "ABC3", "UTC+2" } do
      assert_bad("is not a time zone", pcall(time.format, 0, zone))
    end
  end)

  for _, case in ipairs {
    { "2031-01-31T09:00:00Z", { months = 1 }, "2031-02-28T09:00:00Z" },
    { "2032-01-31T09:00:00Z", { months = 1 }, "2032-02-29T09:00:00Z" },
    { "2032-02-29T09:00:00Z", { years = 1 }, "2033-02-28T09:00:00Z" },
    { "2031-03-31T09:00:00Z", { months = -13 }, "2030-02-28T09:00:00Z" },
    { "2030-12-31T23:00:00Z", { days = 1 }, "2031-01-01T23:00:00Z" },
    { "2030-03-30T09:00:00+01:00", { days = 1 }, "2030-03-31T09:00:00+02:00", PARIS },
    { "2030-03-30T02:30:00+01:00", { days = 1 }, "2030-03-31T03:00:00+02:00", PARIS },
    { "2030-10-26T02:30:00+02:00", { days = 1 }, "2030-10-27T02:30:00+02:00", PARIS },
    { "2030-10-27T02:30:00+01:00", { days = 0 }, "2030-10-27T02:30:00+01:00", PARIS },
  } do
    local from, span, sum, zone = table.unpack(case)
    it(("adds from %s to %s"):format(from, sum), function()
      assert.are.equal(sum, time.format(time.add(time.parse(from), span, zone), zone))
    end)
  end
end)

modes.describe_once("a schedule", function(deploy)
  local function clock()
    local node = deploy [[
      function main.on:sleep(when) self:sleep(when) end
      function main.on:every(period) self:every(period, "tick") end
      function main.on:tick()
        table.insert(self.state, os.date("%y-%m-%d %H:%M"))
        if #self.state == 3 then self:finish(self.state) end
      end
    ]]
    return node, node:start("/main")
  end

  for line, times in pairs {
    ["*/20 9 * * *"] = { "30-01-07 09:00", "30-01-07 09:20", "30-01-07 09:40" },
    ["5,10-11 0 * * *"] = { "30-01-07 00:05", "30-01-07 00:10", "30-01-07 00:11" },
    ["0 0 31 * *"] = { "30-01-31 00:00", "30-03-31 00:00", "30-05-31 00:00" },
    ["0 0 29 feb *"] = { "32-02-29 00:00", "36-02-29 00:00", "40-02-29 00:00" },
    ["0 8 * * SAT-SUN"] = { "30-01-12 08:00", "30-01-13 08:00", "30-01-19 08:00" },
    ["0 8 * * 7"] = { "30-01-13 08:00", "30-01-20 08:00", "30-01-27 08:00" },
    ["0 0 15 * fri"] = { "30-01-11 00:00", "30-01-15 00:00", "30-01-18 00:00" },
    ["@monthly"] = { "30-02-01 00:00", "30-03-01 00:00", "30-04-01 00:00" },
  } do
    it("follows the cron line " .. line, function()
      local node, path = clock()
      node:call(path, "every", { cron = line })
      assert.are.same(times, node:result(path))
    end)
  end

  it("refuses a bad period, with the cause", function()
    local node, path = clock()
    for period, cause in pairs {
      [{ cron = "* * * *" }] = "five fields", [{ cron = "* * * * * *" }] = "five fields",
      [{ cron = "60 * * * *" }] = "bad minute", [{ cron = "*/0 * * * *" }] = "bad minute",
      [{ cron = "0 9-5 * * *" }] = "bad hour", [{ cron = "0 0 30 2 *" }] = "never matches",
      [{ cron = "@daily", zone = "Paris" }] = "not a time zone", [{ cron = "@daily", zome = PARIS }] = "zome",
      [0] = "period",
    } do
      assert_bad(cause, pcall(node.call, node, path, "every", period))
    end
  end)

  it("refuses a bad duration or moment, with the cause", function()
    local node, path = clock()
    for when, cause in pairs {
      soon = "not a duration", [""] = "not a duration", ["5 parsecs"] = "not a duration",
      ["1h30"] = "not a duration", ["-1s"] = "not a duration", [-1] = "negative", [1e300] = "10,000 years",
      [{ at = "noon" }] = "not a time", [true] = "must be",
    } do
      assert_bad(cause, pcall(node.call, node, path, "sleep", when))
    end
  end)
end)
