-- Values of size n, each with a way to find that size again.
local shapes = {}

---@param n integer
---@param make fun(i: integer): any
---@return any[]
function shapes.list(n, make)
  local list = {}
  for i = 1, n do list[i] = make(i) end
  return list
end

---@param t table
---@return integer keys
function shapes.count(t)
  local count = 0
  for _ in pairs(t) do count = count + 1 end
  return count
end

---Each of 1 to n once, out of order, unless 7,919 divides n.
---@param i integer
---@param n integer
---@return integer
function shapes.scatter(i, n) return i * 7919 % n + 1 end

local function keyed(key)
  return function(n)
    local map = {}
    for i = 1, n do map[key(shapes.scatter(i, n))] = i end
    return map
  end
end

local function length(value) return #value end
local function record(i) return { id = i, name = "né " .. i, price = i / 7, tags = { "a", "b" } } end

local LEVELS = 50
local function nest()
  local value = {}
  for _ = 2, LEVELS do value = { below = value } end
  return value
end

local function nested_size(nests)
  local size = 0
  for _, value in ipairs(nests) do
    while value do size, value = size + 1, value.below end
  end
  return size
end

---@type table<string, { make: (fun(n: integer): any), size: fun(value: any): integer }>
shapes.of = {
  records = { make = function(n) return shapes.list(n, record) end, size = length },
  floats = { make = function(n) return shapes.list(n, math.sqrt) end, size = length },
  prices = { make = function(n) return shapes.list(n, function(i) return i / 100 end) end, size = length },
  keys = { make = keyed(function(i) return "customer/with/a/common/prefix/number/" .. i end), size = shapes.count },
  sparse = { make = keyed(function(i) return i * 1000 end), size = shapes.count },
  nests = { make = function(n) return shapes.list(n // LEVELS, nest) end, size = nested_size },
  text = { make = function(n) return ('a "quoted" café\n'):rep(n) end, size = function(text) return #text // 17 end },
}

return shapes
