local stemma = require "stemma"
local testing = require "stemma.testing"

local encode, decode = stemma.json.encode, stemma.json.decode

local function assert_raises(code, text, fn, value)
  local ok, err = pcall(fn, value)
  assert.is_false(ok)
  assert.are.equal(code, err.code)
  assert.matches(text, err.message, 1, true)
end

describe("JSON going out", function()
  it("is compact, with sorted keys", function()
    assert.are.equal('{"A":true,"a":[1,"x"],"b":{"c":false}}',
      encode { b = { c = false }, a = { 1, "x" }, A = true })
  end)

  it("tells an empty list from an empty table", function()
    assert.are.equal("[[],{},[]]", encode { stemma.list(), {}, decode "[]" })
  end)

  it("has a list's arguments as its items", function()
    assert.are.equal('[1,null,"x"]', encode(stemma.list(1, nil, "x")))
  end)

  it("has null for nil and for stemma.null", function()
    assert.are.equal("null", encode(nil))
    assert.are.equal('{"a":null,"b":[null]}', encode { a = stemma.null, b = { stemma.null } })
  end)

  it("has each float in its shortest form, and never like an integer", function()
    assert.are.equal("[0.1,0.3333333333333333,0.30000000000000004,1.0,-0.0,100.0,1e300,1e-7,5e-324]",
      encode { 0.1, 1 / 3, 0.1 + 0.2, 1.0, -0.0, 1e2, 1e300, 1e-7, 5e-324 })
  end)

  it("has the digits that printf needs for a float, at every magnitude", function()
    for power = -6, 17 do
      for _, digits in ipairs { "1", "9.99999999999999", "9.999999999999999", "1.00000000000001", math.random() * 9 + 1,
        ("%.3f"):format(math.random() * 9 + 1), ("%.14f"):format(math.random() * 9 + 1) } do
        local float, shortest = -tonumber(digits .. "e" .. power), nil
        for count = 17, 15, -1 do
          local text = ("%." .. count .. "g"):format(float)
          shortest = tonumber(text) + 0.0 == float and text or shortest
        end
        assert.are.equal(shortest:gsub("e%+?(%-?)0*", "e%1"):gsub("^%-%d+$", "%0.0"), encode(float))
      end
    end
  end)

  it("escapes what it must and no more", function()
    assert.are.equal([["é/\"\\\n\u0000"]], encode('é/"\\\n\0'))
  end)

  it("has integer keys as strings, unless they are exactly 1 to n", function()
    assert.are.equal('{"1":"a","3":"c"}', encode { "a", nil, "c" })
    assert.are.equal('{"1":"a","x":1}', encode { "a", x = 1 })
    assert.are.equal('["a","b","c"]', encode { [3] = "c", [2] = "b", [1] = "a" })
  end)

  it("is bad_value, with the key path, for what JSON cannot hold", function()
    assert_raises("bad_value", "value.a[2] is NaN", encode, { a = { 1, 0 / 0 } })
    assert_raises("bad_value", "value.a is infinite", encode, { a = math.huge })
    assert_raises("bad_value", "value.a is a string that is not UTF-8", encode, { a = "\255" })
    assert_raises("bad_value", "value.a has a key that is not UTF-8", encode, { a = { ["\255"] = 1 } })
    assert_raises("bad_value", "value has a key that is a boolean", encode, { [true] = 1 })
    assert_raises("bad_value", 'value has two keys that read "1"', encode, { "a", ["1"] = "b" })
    assert_raises("bad_value", "value.f is a function", encode, { f = print })
  end)
end)

describe("JSON coming in", function()
  it("keeps integers and floats what they are", function()
    local numbers = decode "[9007199254740993, -9223372036854775808, 1.0, 1e2, -0.0]"
    assert.are.equal("[9007199254740993,-9223372036854775808,1.0,100.0,-0.0]", encode(numbers))
    assert.are.same({ "integer", "float" }, { math.type(numbers[1]), math.type(numbers[3]) })
  end)

  it("has null absent in an object, and stemma.null in an array", function()
    assert.are.same({ b = { 1, stemma.null, 2 } }, decode '{"a": null, "b": [1, null, 2]}')
    assert.is_nil(decode "null")
  end)

  it("has the last of equal keys, however they are spelt, and also if that is null", function()
    assert.are.equal('{"a":{"x":2},"c":3}', encode(decode '{"a":1,"b":1,"\\u0061":{"x":1,"x":2},"b":null,"c":3}'))
  end)

  it("has arrays and objects of any size", function()
    for _, size in ipairs { 0, 15, 16, 65535, 65536 } do
      local list, map = stemma.list(), {}
      for i = 1, size do list[i], map["k" .. i] = i, "é" end
      assert.are.equal(encode { list, map, 1 }, encode(decode(encode { list, map, 1 })))
    end
  end)

  it("may have a byte order mark and CRLF", function()
    assert.are.same({ name = "Zoë" }, decode '\xEF\xBB\xBF{\r\n  "name": "Zoë"\r\n}\r\n')
  end)

  it("is bad_value, with the place, if it is no JSON or does not fit", function()
    assert_raises("bad_value", "line 2, column 3", decode, "[1,\n2,]")
    assert_raises("bad_value", "too big integer", decode, "9223372036854775808")
    assert_raises("bad_value", "must be a string", decode, nil)
    for _, text in ipairs { "", "{", "1 2", "1\0", "1e999", '"\255"', '"\\ud800"', "NaN", "{a:1}", '"a\\', '{"a"}' } do
      assert_raises("bad_value", "bad JSON", decode, text)
    end
  end)

  it("may be 100 levels deep and no more", function()
    local function nested(levels) return ("["):rep(levels) .. ("]"):rep(levels) end
    assert.are.equal(nested(100), encode(decode(nested(100))))
    assert_raises("limit", "100 levels", decode, nested(101))
    assert_raises("limit", "100 levels", decode, nested(100000))
  end)

  it("gives back any number and any text that went out", function()
    math.randomseed(1)
    for _ = 1, 1000 do
      local integer = math.random(0)
      local float = ("d"):unpack(("j"):pack(integer & ~(1 << 52))) -- That bit clear, it is finite.
      local text = utf8.char(math.random(0, 127), math.random(0, 0xD7FF), math.random(0xE000, 0x10FFFF))
      local back = decode(encode { integer, float, text })
      assert.are.same({ integer, float, text, "float" }, { back[1], back[2], back[3], math.type(back[2]) })
    end
  end)
end)

describe("stemma.json in a script", function()
  local function result_of(body, limits)
    local node = testing.new { limits = limits }
    finally(function() node:close() end)
    node:deploy { ["main.lua"] = [[
      local stemma = require "stemma"
      local main = stemma.process("main")
      local function code(...) local ok, err = pcall(...) return ok and "nothing" or err.code end
      function main:run() ]] .. body .. " end" }
    return node:result(node:start("/main"))
  end

  it("reads through the state", function()
    assert.are.equal('{"a":[],"b":[1,null]}',
      result_of [[
        self.state = stemma.json.decode '{"b":[1,null],"a":[]}'
        return stemma.json.encode(self.state)
      ]])
  end)

  it("refuses text and values that are larger than a message", function()
    assert.are.same({ "nothing", "limit", "limit", "limit" }, result_of([[
      local encode, decode = stemma.json.encode, stemma.json.decode
      return {
        code(decode, (" "):rep(1999) .. "1"), code(decode, (" "):rep(2000) .. "1"),
        code(encode, ("x"):rep(3000)), code(encode, ("\1"):rep(1000)),
      }
    ]], { message_bytes = 2000 }))
  end)

  it("refuses text that would take more memory to decode than a step has", function()
    local limits = { step_bytes = 4 << 20 }
    assert.are.equal(300000, result_of([[ return #stemma.json.decode('"' .. ("{},"):rep(100000) .. '"') ]], limits))
    assert.are.equal("limit", result_of([[
      return code(self.call, self, self.path, "decode")
    end
    function main.on:decode()
      return #stemma.json.decode("[" .. ("{},"):rep(100000) .. "1]")
    ]], limits))
  end)
end)
