-- Runs the same specs on nodes set up in every way that must not change what a script does.
--
--   modes.describe("a handler", function(deploy)
--     it("replies", function()
--       local node = deploy [[ function main.on:ping() return "pong" end ]]
--       assert.are.equal("pong", node:call(node:start("/main"), "ping"))
--     end)
--   end)
local busted = require "busted"
local files = require "spec.support.files"
local postgresql = require "spec.support.postgresql"
local testing = require "stemma.testing"

local modes = {}

---The clock of a new node: Monday 7 January 2030, 00:00 UTC.
modes.EPOCH = 1893974400

local MODES = {
  { name = "one worker", workers = 1 },
  { name = "four workers #threads", workers = 4 },
  { name = "replay verified", workers = 1, verify_replay = true },
  { name = "idle instances evicted", workers = 1, resident = 0 },
  { name = "a crash after every operation", workers = 1, crashes = true },
  { name = "three nodes, children anywhere #slow #cluster", workers = 1, nodes = 3 },
}

local CAST = files.read("spec/support/cast.lua")

-- What every script has in scope. It is one line, so that a script keeps its own line numbers.
local PRELUDE = table.concat({
  'local stemma = require "stemma"',
  'local main = stemma.process("main")',
  'local function note(self, line) self:call("/trace", "note", line) end',
  'local function raised(...) local ok, err = pcall(...) return ok and { code = "nothing" } or err end',
  "local function elapsed(self) return self:now() - " .. modes.EPOCH .. " end ",
}, "; ")

local LIVE = { running = true, suspended = true, stalled = true, ending = true }
local NO_CRASH_AFTER = { now = true, logs = true, crash = true, restart = true, close = true }
local CRASHING_SECONDS = 12

---A node of the test kit, with shorthands. Any other method is the kit's operation.
---@class spec.Node
---@field kit table
---@field crashes boolean?
---@field [string] function
local Node = {}

local function operate(node, operation, ...)
  local answer = table.pack(pcall(node.kit[operation], node.kit, ...))
  if node.crashes and not NO_CRASH_AFTER[operation] then node.kit:restart() end
  if not answer[1] then error(answer[2], 0) end
  return table.unpack(answer, 2, answer.n)
end

local function method(_, name)
  return Node[name] or function(node, ...) return operate(node, name, ...) end
end

---Deploys a script as "script.lua", after the prelude.
function Node:script(source) return self:deploy { ["script.lua"] = PRELUDE .. source } end

function Node:status(path) return self:inspect(path).status end

function Node:state(path) return self:inspect(path).state end

function Node:elapsed() return self:now() - modes.EPOCH end

---What scripts have passed to `note`, in order.
function Node:notes() return self:query("/trace", "notes") end

---The error that an operation must raise.
function Node:error_of(operation, ...)
  local ok, err = pcall(self[operation], self, ...)
  busted.assert(not ok, operation .. " raised nothing")
  busted.assert(type(err) == "table", tostring(err))
  return err
end

---Leaves a request open. Its answer is the result of the path that this returns.
function Node:ask(to, name, payload, options)
  return self:start("caller", { to = to, name = name, payload = payload, options = options })
end

---Starts /main and waits for its result. The crashing mode also crashes in each of its first seconds.
function Node:main(input)
  self:start("/main", input)
  for _ = 1, self.crashes and CRASHING_SECONDS or 0 do
    if not LIVE[self.kit:inspect("/main").status] then break end
    self:advance(1)
  end
  return self:result("/main")
end

local function open(mode, number, source, limits)
  local all_limits = { resident = mode.resident }
  for name, value in pairs(limits or {}) do all_limits[name] = value end
  local kit = testing.new {
    workers = mode.workers, verify_replay = mode.verify_replay, seed = 1, now = modes.EPOCH,
    limits = all_limits, nodes = mode.nodes, anywhere = mode.nodes and true,
    store = mode.nodes and postgresql.store(number),
  }
  kit:deploy { ["cast.lua"] = CAST }
  kit:start("/trace")
  if source then kit:deploy { ["script.lua"] = PRELUDE .. source } end
  return setmetatable({ kit = kit, crashes = mode.crashes or false }, { __index = method })
end

---@alias spec.Deploy fun(source: string?, limits: table?): spec.Node

local function describe_in(mode, topic, specs)
  busted.describe(("%s [%s]"):format(topic, mode.name), function()
    local nodes = {}
    busted.after_each(function()
      while #nodes > 0 do table.remove(nodes):close() end
    end)
    specs(function(source, limits)
      nodes[#nodes + 1] = open(mode, #nodes + 1, source, limits)
      return nodes[#nodes]
    end)
  end)
end

---Declares the specs once for each mode. `deploy` gives a fresh node with the stock processes and a script.
---@param topic string
---@param specs fun(deploy: spec.Deploy)
function modes.describe(topic, specs)
  for _, mode in ipairs(MODES) do describe_in(mode, topic, specs) end
end

---The same without the crashing mode, which memory-only instances would not survive.
---@param topic string
---@param specs fun(deploy: spec.Deploy)
function modes.describe_uncrashed(topic, specs)
  for _, mode in ipairs(MODES) do
    if not mode.crashes then describe_in(mode, topic, specs) end
  end
end

---The first mode alone, for specs that are slow or that no mode bears on.
---@param topic string
---@param specs fun(deploy: spec.Deploy)
function modes.describe_once(topic, specs) describe_in(MODES[1], topic, specs) end

---@param last integer
---@return integer[] numbers From 1 to `last`.
function modes.sequence(last)
  local numbers = {}
  for i = 1, last do numbers[i] = i end
  return numbers
end

return modes
