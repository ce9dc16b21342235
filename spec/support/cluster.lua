-- Real servers on one store: `local nodes <close> = cluster.start(3, { path = ... })`, a list of spec.Server.
local postgresql = require "spec.support.postgresql"
local servers = require "spec.support.server"

local cluster = {}

---@class spec.Cluster
---@field [integer] spec.Server
---@field url string Of the store.
---@field options spec.ServerOptions
local Cluster = {}
Cluster.__index = Cluster

---Waits until this many nodes are up, and have their shares.
---@param count integer
function Cluster:settle(count)
  local client <close> = self[1]:client()
  servers.eventually(function()
    local up, partitions = 0, 0
    for _, node in ipairs(client:nodes()) do
      if node.status == "up" and node.partitions >= 256 // count - count then
        up, partitions = up + 1, partitions + node.partitions
      end
    end
    return up == count and partitions == 256
  end)
end

---Starts one more, named nodeN.
---@param more? spec.ServerOptions
---@return spec.Server
function Cluster:add(more)
  local options = { "--store", self.url, "--node", "node" .. #self + 1 }
  for _, given in ipairs { self.options, more or {} } do
    for key, value in pairs(given) do
      if type(key) == "string" then options[key] = value end
    end
    table.move(given, 1, #given, #options + 1, options)
  end
  self[#self + 1] = servers.start(options)
  return self[#self]
end

function Cluster:__close()
  if #self == 0 then return end
  local _ <close> = table.remove(self)
  self:__close()
end

---@param count integer
---@param options? spec.ServerOptions For each.
---@param url? string Of a store; by default an empty one.
---@return spec.Cluster
function cluster.start(count, options, url)
  local self = setmetatable({ url = url or postgresql.store(), options = options or {} }, Cluster)
  local started, trouble = pcall(function()
    for _ = 1, count do self:add() end
    if count > 0 then self:settle(count) end
  end)
  if started then return self end
  local _ <close> = self
  error(trouble, 0)
end

return cluster
