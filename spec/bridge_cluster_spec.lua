local bridge = require "spec.support.bridge"
local cluster = require "spec.support.cluster"
local postgresql = require "spec.support.postgresql"

describe("a bridge between two clusters #cluster #slow", function()
  it("loses, doubles and reorders nothing while nodes of both join, drain and die", function()
    local far <close> = cluster.start(1, { path = bridge.PROGRAM })
    local config = bridge.setting(far[1].url, far[1].token)
    local near <close> = cluster.start(1, { path = bridge.PROGRAM, config = config }, postgresql.store(2))
    local here <close> = near[1]:client()
    local there <close> = far[1]:client()
    bridge.start_drivers(here, there)
    for _, nodes in ipairs { far, near } do
      local second = nodes:add()
      nodes:settle(2)
      bridge.await_traffic(here)
      nodes[1]:client():drain("node1") -- So that the bridge's end is surely on the node that is killed.
      bridge.await_traffic(here)
      nodes:add()
      second.job:kill()
      bridge.await_traffic(here)
    end
    bridge.check_drivers(here, there, 6)
  end)
end)
