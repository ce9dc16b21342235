-- Finds paths on the nodes of a spec.Cluster, and waits for what happens across them.
local servers = require "spec.support.server"

local placement = {}

local LOOKS = 8

---A request for another node's path has to be exported.
---@param node spec.Server
---@param path string
---@return boolean
function placement.holds(node, path)
  local connection <close> = node:connect()
  local before = connection:request("GET /v1/statistics").value.exported
  for _ = 1, LOOKS do connection:request("GET /v1/inspect" .. path) end
  return connection:request("GET /v1/statistics").value.exported - before < LOOKS - 1
end

local tried = 0

---A new name, with which `/PROCESS:NAME` is on this node.
---@param node spec.Server
---@param process string
---@return string name
---@return string path
function placement.name(node, process)
  repeat tried = tried + 1 until placement.holds(node, ("/%s:n%d"):format(process, tried))
  return "n" .. tried, ("/%s:n%d"):format(process, tried)
end

---@param node spec.Server
---@param process string
---@return string path
function placement.path(node, process) return (select(2, placement.name(node, process))) end

---Begins a transaction that is on this node.
---@param node spec.Server
---@param through spec.Server
---@return string id
function placement.transaction(node, through)
  while true do
    local id = through:ask("POST /v1/begin")
    if placement.holds(node, "/_transaction:" .. id) then return id end
    through:ask("POST /v1/abort/" .. id)
  end
end

---Waits until a figure of a queue's or topic's state has this value. With nil, until it is gone.
---@param node spec.Server
---@param path string
---@param figure string
---@param value integer?
function placement.await(node, path, figure, value)
  servers.eventually(function() return (node:request("GET /v1/inspect" .. path).value.state or {})[figure] == value end)
end

---Makes a request that will wait. It has reached its queue by the time that this returns.
---@param node spec.Server
---@param path string That the request goes to first.
---@return spec.Connection
function placement.waiting(node, path, ...)
  local connection = node:connect()
  connection:send(...)
  for _ = 1, 3 do node:request("GET /v1/inspect" .. path) end
  return connection
end

---The payloads that a node exports, and their bytes, while a function runs.
---@param node spec.Server
---@param messages integer That it exports at least.
---@param act fun()
---@return integer payloads
---@return integer bytes
function placement.exports(node, messages, act)
  servers.eventually(function() -- Roll-ups have payloads too.
    return node:ask("GET /v1/summary").instances.total == #node:ask("GET /v1/list?status=live&limit=9999")
  end)
  local before = node:ask("GET /v1/statistics")
  act()
  node:request("GET /v1/inspect/none") -- A commit is counted before the next one.
  local after = node:ask("GET /v1/statistics")
  assert(after.exported - before.exported >= messages, "the messages did not cross")
  return after.exported_payloads - before.exported_payloads, after.exported_bytes - before.exported_bytes
end

---@type table<string, fun(node: spec.Server, name: string)>
placement.ENDS = {
  ["is drained"] = function(node, name) node:ask("POST /v1/drain/" .. name) end,
  ["is stopped"] = function(node) assert(node:stop() == 0) end,
  ["is killed"] = function(node) node.job:kill() end,
}

return placement
