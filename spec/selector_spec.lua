local testing = require "stemma.testing"

local HEADERS = {
  n = 5, price = 2.5, big = math.maxinteger, yes = true, no = false, word = "it's", sku = "a_é%1",
  long = ("a"):rep(5000), twelve = "12", flagged = "true", ["content-type"] = "text/plain", ["größe"] = 3,
}

local TRUE = {
  "n = 5", "n = 5.0", "n <> 4", "n >= 5 and n <= 5", "price < n", "yes", "yes = TRUE", "no <> true", "NOT no",
  "word = 'it''s'", "word <> 'IT''S'", '"content-type" LIKE \'text/%\'', "größe = 3",
  "1 + n * 2 = 11", "(1 + n) * 2 = 12", "n - 2 - 1 = 2", "n / 2 = 2", "n / 2. = price", "-n = - +5",
  "n = 0x5", "n = 5L", "010 = 8", "price = .25e1", "price = 2.5f", "big + 1 > big", "big > 9223372036854775806",
  "-9223372036854775808 < 0", "n BETWEEN 5 AND 6", "n NOT BETWEEN 6 AND 7", "n NOT BETWEEN 6 AND none",
  "word IN ('a', 'it''s')", "word NOT IN ('a')", "n IN (-1, 5)", "none IS NULL", "no IS NOT NULL", "N IS NULL",
  "sku LIKE 'a___1'", "sku LIKE '%'", "sku LIKE '%é%%1'", "sku LIKE 'a\\__\\%_' ESCAPE '\\'", "sku NOT LIKE 'a'",
  "sku LIKE 'aé_éé%1' ESCAPE 'é'", ("long LIKE '%s'"):format(("%a_"):rep(80) .. "%"),
  "yes OR none = 1", "none = 1 OR yes", "NOT (no AND none)", "NOT (none AND no)", "yes OR no AND no",
  "twelve > 10", "twelve = 12", "twelve = '12'", "twelve + 1 = 13", "twelve > n", "flagged", "flagged = TRUE",
  ("n = 1 OR "):rep(1500) .. "yes", ("("):rep(32) .. "yes" .. (")"):rep(32),
}
local FALSE = {
  "n = 4", "no", "n = '5'", "n <> '5'", "word = 5", "word <> 5", "word > 1", "yes = 1", "twelve = '12.0'",
  "n BETWEEN 6 AND 4", "word IN ('its')", "sku LIKE 'a____1'", "sku LIKE 'A%'", "n LIKE '5'", "n IS NULL",
  ("long LIKE '%s'"):format(("%a"):rep(120) .. "b"), "no AND none = 1", "NOT yes AND no",
}
local UNKNOWN = {
  "none", "none = 1", "none <> 1", "none = none", "none + 1 > 0", "n / 0 = 1", "word + 1 = 1", "n",
  "none BETWEEN 1 AND 2", "n BETWEEN 1 AND none", "none IN ('a')", "none NOT IN ('a')", "none LIKE '%'",
  "yes AND none = 1", "no OR none = 1",
}
local WRONG = {
  ["n >"] = "at the end", ["n = = 1"] = "character 5", ["größe ! 1"] = "character 7", ["n != 1"] = "<>",
  ["word = 'open"] = "never closed", ['word = "its"'] = "single quotes", ["n = NULL"] = "IS NULL",
  ["yes yes"] = "an operator", ["5"] = "a condition", ["yes AND n + 1"] = "a condition", ["word > 'a'"] = "a number",
  ["1 = 'a'"] = "a number", ["n = 09"] = "not a number", ["n = 1e999"] = "out of range", ["n IN ()"] = "expected text",
  ["n = 99999999999999999999"] = "out of range", ["n NOT 5"] = "BETWEEN", ["n IS 5"] = "NULL", ["n BETWEEN 1"] = "AND",
  ["sku LIKE word"] = "single quotes", ["sku LIKE 'a' ESCAPE 'ab'"] = "one character", ["and = 1"] = "a header",
  ["sku LIKE 'a!' ESCAPE '!'"] = "can be escaped", ["n = '\xff'"] = "UTF-8", [("("):rep(5000)] = "32 levels",
  [("NOT "):rep(40) .. "yes"] = "32 levels", [("yes OR "):rep(3000) .. "yes"] = "over 16384 bytes",
  [("sku LIKE '%s'"):format(("a"):rep(256))] = "255 bytes", [("sku LIKE 'a' OR "):rep(65) .. "no"] = "64 patterns",
  ["(yes"] = "expected )",
}

describe("a selector", function()
  local node
  lazy_setup(function()
    node = testing.new()
    node:send("/queue:q", "one", 1, { headers = HEADERS })
    node:send("/queue:bare", "one", 1)
  end)
  lazy_teardown(function() node:close() end)

  local function accepts(selector, path) return #node:peek(path or "/queue:q", { selector = selector }) == 1 end

  for verdict, case in pairs { ["true"] = { TRUE, true, false }, ["false"] = { FALSE, false, true },
    unknown = { UNKNOWN, false, false } } do
    it("can be " .. verdict, function()
      for _, selector in ipairs(case[1]) do
        assert.are.equal(case[2], accepts(selector), selector)
        if selector:sub(1, 2) ~= "((" then assert.are.equal(case[3], accepts("NOT (" .. selector .. ")"), selector) end
      end
    end)
  end

  it("accepts all if it is blank, and finds every header null where there are none", function()
    assert.is_true(accepts(" \n"))
    assert.is_true(accepts("n IS NULL", "/queue:bare"))
    assert.is_false(accepts("n = 5", "/queue:bare"))
  end)

  it("is refused, with the place and the cause, if it is wrong or too large", function()
    for selector, cause in pairs(WRONG) do
      local ok, err = pcall(accepts, selector)
      assert.is_false(ok, selector)
      assert.are.equal("bad_value", err.code)
      assert.matches(cause, err.message, 1, true)
    end
  end)
end)
