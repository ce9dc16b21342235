-- The rows for state, messages and the library.
local stemma = require "stemma"
local shapes = require "shapes"

local list, count, scatter = shapes.list, shapes.count, shapes.scatter
local FEW = 500

local function holding(shape) return function(self, n) self.state.t = shapes.of[shape].make(n) end end
local function numbers(self, n) self.state.t = list(n, function(i) return scatter(i, n) end) end
local function empty(self) self.state.t = {} end
local function step(self) self:call("/host/peer:1", "echo") end

-- A row that tries `holds(t, i, n, self)` for each i, on the table in the state.
local function each(name, prepare, holds, n, units)
  return { name = name, prepare = prepare, n = n or 1000, units = units, work = function(self, size)
    local t, held = self.state.t, 0
    for i = 1, units or size do
      if holds(t, i, size, self) then held = held + 1 end
    end
    return held
  end }
end

-- A row that does `whole(t, n, self)` once.
local function once(name, prepare, whole)
  return { name = name, prepare = prepare, n = 1000, work = function(self, n) return whole(self.state.t, n, self) end }
end

local function drain(t)
  local taken = 0
  for key in next, t do t[key], taken = nil, taken + 1 end
  return taken
end

local function take_first(t)
  local key = assert(next(t))
  t[key] = nil
  return key
end

local function ascending(t, n, field)
  for i = 2, n do
    if (field and t[i][field] < t[i - 1][field]) or (not field and t[i] < t[i - 1]) then return i end
  end
  return n
end

local function class(methods)
  local made = {}
  for i = 1, methods do made["get" .. i] = function(object) return object[i] end end
  made.__index = made
  return made
end
local CLASS = class(50)

local function first_day(i) return 1700000000 + i * 86400 end

---@type bench.Call[]
local rows = {
  each("state, read", holding("records"), function(t, i) return t[i].id == i end),
  each("state, write", holding("records"), function(t, i)
    t[i].price = i
    return t[i].price == i
  end),
  each("state, write, a step each", holding("records"), function(t, i, _, self)
    t[i].price = i
    step(self)
    return t[i].price == i
  end, 200),
  each("state, new keys", empty, function(t, i)
    t["key " .. i] = { i }
    return t["key " .. i][1] == i
  end),
  each("state, a linked list", empty, function(t, i)
    t.head = { next = t.head, i = i }
    return t.head.i == i
  end),
  each("state, a queue, a step each", numbers, function(t, i, n, self)
    t[i], t[n + i] = nil, i
    step(self)
    return t[n + i] == i
  end, 200),
  each("state, moving n rows", holding("records"), function(t, i, _, self)
    self.state[i], self.state[i - 1] = t, nil
    return self.state[i] == t
  end, 1000, FEW),
  once("pairs, a list", numbers, count),
  once("pairs, texts", holding("keys"), count),
  once("pairs, sparse numbers", holding("sparse"), count),
  once("ipairs", numbers, function(t)
    local last
    for i in ipairs(t) do last = i end
    return last
  end),
  each("pairs, the first of n", holding("keys"), function(t)
    local iterate, over, start = pairs(t)
    return iterate(over, start)
  end, 10),
  once("next, a walk that deletes", holding("keys"), drain),
  once("pairs, texts, 10 times", holding("keys"), function(t)
    local walks = list(10, function() return count(t) end)
    return math.min(table.unpack(walks))
  end),
  each("next, is it empty", holding("keys"), function(t) return next(t) end, 20),
  each("next, taking the first", holding("keys"), take_first, 20),
  each("next, taking the first of a list", numbers, take_first, 20),
  each("next, taking one and adding one", holding("sparse"), function(t, i, n)
    t[(n + i) * 1000] = i
    return take_first(t) == i * 1000
  end, 20),
  each("next, taking the first, a step each", holding("keys"), function(t, _, _, self)
    step(self)
    return take_first(t)
  end, 20),
  each("#, appending", empty, function(t, i)
    t[#t + 1] = i
    return #t == i
  end),
  each("table.insert, at the end", empty, function(t, i)
    table.insert(t, i)
    return t[i] == i
  end),
  each("table.remove, from the end", numbers, function(t) return table.remove(t) end),
  once("table.insert, before n", numbers, function(t)
    for _ = 1, 10 do table.insert(t, 1, 0) end
    return #t - 10
  end),
  once("table.remove, before n", numbers, function(t)
    for _ = 1, 10 do table.remove(t, 1) end
    return #t + 10
  end),
  once("table.remove, before n, a step each", numbers, function(t, _, self)
    for _ = 1, 10 do self:call("/host/peer:1", "echo", table.remove(t, 1)) end
    return #t + 10
  end),
  once("table.sort, numbers", numbers, function(t, n)
    table.sort(t)
    return ascending(t, n)
  end),
  once("table.sort, records", holding("records"), function(t, n)
    table.sort(t, function(a, b) return a.name < b.name end)
    return ascending(t, n, "name")
  end),
  once("table.concat", numbers, function(t) return select(2, table.concat(t, ","):gsub(",", "")) + 1 end),
  once("table.move", numbers, function(t, n) return #table.move(t, 1, n, n + 1) - n end),
  once("string.gsub", empty, function(_, n) return select(2, shapes.of.text.make(n):gsub('"(%a+)"', "<%1>")) end),
  once("string.gmatch", holding("text"), function(text)
    local words = 0
    for _ in text:gmatch("%S+") do words = words + 1 end
    return words // 3
  end),
  each("string.find, from a position", holding("text"), function(text, i) return text:find("%a+é", i * 17 - 16) end),
  each("string.find, plain", holding("text"), function(text, i) return text:find("café", i * 17 - 16, true) end),
  each("setmetatable, a constant class", empty, function(_, i) return setmetatable({ i }, CLASS):get1() == i end),
  { name = "setmetatable, a local class of n", n = 10, units = FEW, work = function(_, n)
    local made = class(n)
    return #list(FEW, function(i) return setmetatable({ i }, made):get1() end)
  end },
  each("coroutine.wrap", empty, function(_, i) return coroutine.wrap(coroutine.yield)(i) == i end, 200),
  each("pcall, error", empty, function(_, i) return select(2, pcall(error, { code = "no", i = i })).i == i end),
  each("math.random", empty, function(_, i) return math.random(i) <= i end),
  each("string.format, tostring", empty, function(t, i) return ("%d %s"):format(i, tostring(t)):find("^%d+ table") end),
  each("stemma.path", empty, function(_, i) return stemma.path("user", "a/é " .. i):find("^user:a%%2F") end),
  each("stemma.list", empty, function(_, i) return stemma.list(1, 2, i)[3] == i end),
  each("stemma.time.parse, stemma.time.format", empty, function(_, i)
    return stemma.time.parse(stemma.time.format(first_day(i), "America/New_York")) == first_day(i)
  end, 200),
  each("stemma.time.add", empty, function(_, i)
    return stemma.time.add(first_day(i), { months = 1 }, "Europe/Paris") > first_day(i + 27)
  end, 200),
  each("os.date", empty, function(_, i) return #os.date("%F", first_day(i)) == 10 end, 200),
}

for _, name in ipairs { "records", "floats", "prices", "keys", "sparse", "nests", "text" } do
  local shape, n = shapes.of[name], 500
  local function add(row) rows[#rows + 1] = row end
  add { name = "call, carrying " .. name, n = n, prepare = holding(name), work = function(self)
    return shape.size(self:call("/host/peer:1", "echo", self.state.t))
  end }
  add { name = "state, taking " .. name, n = n, work = function(self, size)
    self.state.t = shape.make(size)
    return shape.size(self.state.t)
  end }
  if name ~= "sparse" then
    add { name = "stemma.json.encode, " .. name, n = n, prepare = holding(name), work = function(self, size)
      return #stemma.json.encode(self.state.t) > size and size or 0
    end }
    add { name = "stemma.json.decode, " .. name, n = n,
      prepare = function(self, size) self.state.t = stemma.json.encode(shape.make(size)) end,
      work = function(self) return shape.size(stemma.json.decode(self.state.t)) end }
  end
end

return rows
