-- Runs each row in each way at three sizes, and prints the table.
local files = require "spec.support.files"
local socket = require "socket"
local ways = require "ways"

local calls, operations = require "rows", require "operations"

local TIMED_ELSEWHERE_OR_NOT_YET = "http fetch transact subscribe unsubscribe"
local STEEP = 4 -- Ten times the size may cost a unit this much more: caches, and logarithms.
local MOST_SECONDS = 15 -- A size that promises to take longer is left out.
local NAME_WIDTH, CELL_WIDTH = 38, 29

local steep, failed = {}, {}

debug.sethook() -- The REPL's, which would slow the clients that are timed.

local filters, cpu = {}, false
for word in (os.getenv("BENCH_ARGUMENTS") or ""):gmatch("[^\n]+") do
  cpu = cpu or word == "--cpu"
  filters[#filters + 1] = word ~= "--cpu" and word or nil
end

local function is_chosen(row, way)
  for _, filter in ipairs(filters) do
    if filter ~= way.name and not row.name:find(filter, 1, true) then return false end
  end
  return true
end

---Each of the names must stand alone, between commas, in some row's name.
local function require_rows(names, rows)
  local words = {}
  for word in TIMED_ELSEWHERE_OR_NOT_YET:gmatch("%S+") do words[word] = true end
  for _, row in ipairs(rows) do
    for word in (row.name .. ","):gmatch(" ?([^,]+),") do words[word] = true end
  end
  for name in pairs(names) do failed[#failed + 1] = not words[name] and ("no row times " .. name) or nil end
end

local function check_coverage()
  local methods, offered = {}, {}
  for name in files.read("bindings/host/types/self.lua"):gmatch("function Self:([%w_]+)") do methods[name] = true end
  local client <close> = require("stemma.client").connect("http://127.0.0.1:7420", "unused")
  for name in pairs(getmetatable(client).__index) do offered[name] = name ~= "close" or nil end
  require_rows(methods, calls)
  require_rows(offered, operations)
end

local function measure(row, way, n)
  local clock, seconds = cpu and way.is_local and os.clock or socket.gettime, 0
  local units = way.run(row, n, function(work)
    collectgarbage()
    local began = clock()
    work()
    seconds = clock() - began
  end)
  return seconds / units, units
end

---One hiccup must not pass for growth, so a figure that is steep beside the one before is the best of three.
local function measure_surely(row, way, n, before)
  local best, units = measure(row, way, n)
  for _ = 2, 3 do
    if before and best > STEEP * before and best * units < 1 then best = math.min(best, (measure(row, way, n))) end
  end
  return best, best * units
end

local function show(seconds)
  if not seconds then return "-" end
  for _, unit in ipairs { { 1e9, "ns" }, { 1e6, "us" }, { 1e3, "ms" }, { 1, "s" } } do
    local figure = seconds * unit[1]
    if figure < 999.5 then return (figure < 9.95 and "%.1f%s" or "%.0f%s"):format(figure, unit[2]) end
  end
end

local function cell(row, way)
  local each, growth = {}, 1
  for _, factor in ipairs { 1, 10, 100 } do
    local ok, unit, whole = pcall(measure_surely, row, way, row.n * factor, each[#each])
    if not ok then
      failed[#failed + 1] = ("%s (%s, n = %d): %s"):format(row.name, way.name, row.n * factor, tostring(unit))
      return "failed"
    end
    growth = unit / (each[#each] or unit)
    each[#each + 1] = unit
    if whole * 10 * growth > MOST_SECONDS and growth > STEEP then break end
  end
  steep[#steep + 1] = growth > STEEP and ("%s (%s)"):format(row.name, way.name) or nil
  local mark = growth > STEEP and "!" or " "
  return ("%6s %6s %6s %4.1fx%s"):format(show(each[1]), show(each[2]), show(each[3]), growth, mark)
end

local function line(name, n, cells)
  for i, text in ipairs(cells) do cells[i] = ("%" .. CELL_WIDTH .. "s"):format(text) end
  print(("%-" .. NAME_WIDTH .. "s %5s%s"):format(name, n, table.concat(cells)))
  io.stdout:flush()
end

local printed = 0

local function section(title, rows, its_ways, default_n)
  local titles, before = {}, printed
  for i, way in ipairs(its_ways) do titles[i] = way.name .. (cpu and way.is_local and " (CPU) " or " ") end
  for index, row in ipairs(rows) do
    row.index, row.n = index, row.n or default_n
    local cells = {}
    for i, way in ipairs(its_ways) do cells[i] = is_chosen(row, way) and cell(row, way) or "" end
    if table.concat(cells) ~= "" then
      if printed == before then line(title, "n", titles) end
      line(row.name, row.n, cells)
      printed = printed + 1
    end
  end
end

check_coverage()
print(("Time a unit at n, 10n and 100n, and its last growth; ! marks more than %dx."):format(STEEP))
section("In an instance", calls, ways.inside, 200)
section("Operation", operations, ways.outside, 100)
assert(printed > 0, "no row matches: " .. table.concat(filters, " "))
if #steep > 0 then print("\nGrows faster than its job:\n  " .. table.concat(steep, "\n  ")) end
if #failed > 0 then print("\nFailed:\n  " .. table.concat(failed, "\n  ")) end
assert(#failed == 0, "the table is incomplete")
