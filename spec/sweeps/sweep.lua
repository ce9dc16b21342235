-- Runs one workload again and again under saboteur.c, with its Nth write or allocation failing, for every N.
-- An operator mends what goes wrong as the docs say, and the result must be that of an untroubled run.
--   saboteur sweep.lua KIND HOW_MANY_FAIL EMPTY_FOLDER
-- luacheck: read globals sabotage
local files = require "spec.support.files"
local lfs = require "lfs"
local stemma = require "stemma"
local testing = require "stemma.testing"

local kind, how_many, folder = ...
local SOURCE = files.read("spec/sweeps/app.lua")
local RIGHT = '[[["TEA JAM","C B A"],["c b a","tea jam"],"regret","overdrawn",7,'
  .. '[[4,9],16,1.5,"2031-02-28T00:00:00Z",2]],[12,4],["copy"],2,1]'

local node, tries, noticed

local function open()
  node = testing.new {
    data = kind == "write" and folder or nil, databases = { db = "sqlite:" .. folder .. "/user.db" },
    now = "2030-01-01", seed = 1,
  }
  node:answer_http(function() return { json = 1.5 } end)
end

local function close()
  if node then node:close() end
  node = nil
end

-- Makes room on the disk and starts the server again, or tries again the steps that were stopped.
local function mend(err)
  tries = tries or sabotage(kind)
  noticed = true
  local text = ("%s: %s"):format(err.code, err.message)
  if kind == "write" then
    assert(text:find("^unavailable: .*disk is full") or text:find("^unavailable: .*I/O error"), text)
    close()
    return open()
  end
  assert(err.code == "stuck" or text:find("memory"), text)
  for _, stalled in ipairs(node:list("/", { status = "stalled" })) do node:resume(stalled.path) end
  for _, fault in ipairs(node:faults()) do node:redeliver(fault.path) end
end

-- What has been acknowledged is never asked for again, so its loss would show.
local function surely(operation)
  local ok, answer = pcall(operation)
  if ok then return answer end
  assert(type(answer) == "table", answer)
  assert(not tries, "it failed again: " .. tostring(answer))
  mend(answer)
  return operation()
end

local function key(name, options)
  options = options or {}
  options.idempotency_key = kind == "write" and name or nil
  return options
end

local function workload()
  surely(function() return node or open() end)
  surely(function() node:deploy { ["app.lua"] = SOURCE } end)
  surely(function() node:start("/topic:news/queue:audit", nil, key("audit")) end)
  surely(function() node:call("/account:ada", "add", 5, key("five")) end)
  surely(function() node:start("/order", kind ~= "write", key("order")) end)
  surely(function() node:send("/topic:news", "news", "copy", key("news")) end)
  surely(function() node:advance(2) end)
  surely(function() node:restart() end)
  surely(function() node:deploy { ["app.lua"] = SOURCE .. "-- Again.\n" } end)
  surely(function() node:upgrade("order") end)
  surely(function() node:send("/order", "pay", 7, key("pay")) end)
  surely(function() node:call("/account:ada", "add", 7, key("seven")) end)
  surely(function() return #node:token("list") > 0 or node:token { role = "read" } end)
  if kind == "write" then close() end
  surely(function() return node or open() end)
  return {
    surely(function() return node:result("/order") end),
    surely(function() return node:query("/account:ada", "books") end),
    surely(function() return { node:peek("/topic:news/queue:audit")[1].payload } end),
    surely(function() return #node:versions("order") end),
    surely(function() return #node:token("list") end),
  }
end

-- Gives whether there were that many.
local function run(first)
  tries, noticed = nil, false
  sabotage(kind, first, how_many == "all" and math.maxinteger or first + how_many - 1)
  local ok, answer = pcall(workload)
  close()
  tries = tries or sabotage(kind)
  answer = ok and stemma.json.encode(answer) or tostring(answer)
  assert(answer == RIGHT, ("when %s %d fails: %s"):format(kind, first, answer))
  for name in lfs.dir(folder) do
    if name:find("^%w") then assert(os.remove(folder .. "/" .. name)) end
  end
  return tries >= first
end

local runs, troubled = 0, 0
while run(runs + 1) do runs, troubled = runs + 1, troubled + (noticed and 1 or 0) end
print(runs, troubled)
