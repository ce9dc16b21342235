-- Partitions that change hands at awkward moments, on real nodes.
local cluster = require "spec.support.cluster"
local placement = require "spec.support.placement"
local postgresql = require "spec.support.postgresql"
local servers = require "spec.support.server"

local PROGRAM = [[
  local p = require("stemma").process("p", { on_demand = true })
  function p.on:spin() while true do end end
  function p.on:note(text) table.insert(self.state, text:sub(1, 4)) return self.state end
  function p.on:tell(to) return self:call(to, "note", "next") end
  function p.on:flood(to)
    self:send(to, "spin")
    for _ = 1, 4 do
      self:sleep(0.05)
      self:send(to, "note", ("bulk"):rep(600000))
    end
    self:sleep(0.05)
    self:send(to, "note", "sent")
  end
  function p.on:press(to)
    for i = 1, 4 do self:send(to, "note", tostring(i)) end
  end
]]

describe("a hand-over #cluster #threads", function()
  local pg
  lazy_setup(function() pg = postgresql.start() end)
  lazy_teardown(function() local _ <close> = pg end)

  local function start(count, options)
    pg:sql("one", "drop schema if exists stemma cascade")
    options.source = PROGRAM
    return cluster.start(count, options, pg:url("one"))
  end

  it("keeps a sender's order when it comes to its receiver's node, which is behind with its mail #slow", function()
    local nodes <close> = start(2, { "--workers", "1", "--limit", "step_time=1s" })
    local receiver, sender = placement.path(nodes[1], "p"), placement.path(nodes[2], "p")
    local client <close> = nodes[2]:client()
    client:call(receiver, "note", "made")
    client:call(sender, "flood", receiver)
    client:drain("node2")
    assert.are.same({ "made", "bulk", "bulk", "bulk", "bulk", "sent", "next" }, client:call(sender, "tell", receiver))
  end)

  it("takes along a full mailbox that is being watched for a deadlock", function()
    local nodes <close> = start(2, { "--limit", "mailbox=2" })
    local client <close> = nodes[1]:client()
    local receiver, sender = placement.path(nodes[2], "p"), placement.path(nodes[1], "p")
    client:call(receiver, "note", "made")
    client:suspend(receiver)
    client:send(sender, "press", receiver)
    servers.eventually(function() return client:inspect(receiver).mail > 2 end)
    client:drain("node2")
    client:resume(receiver)
    assert.are.same({ "made", "1", "2", "3", "4", "next" }, client:call(sender, "tell", receiver))
    assert.are.equal(0, nodes[2]:stop())
  end)

  it("is made again of what a drained node finds itself to have, as after a claim whose answer was lost", function()
    local nodes <close> = start(3, {})
    nodes[1]:ask("POST /v1/drain/node2")
    nodes:settle(2)
    nodes[3].job:kill()
    pg:sql("one", [[
      update stemma.head set stamp = stamp + 2;
      with gone as (delete from stemma.members where name = 'node3' returning leased)
      update stemma.members set leased = gone.leased from gone where name = 'node2'
    ]])
    nodes:settle(1)
    assert.are.equal("drained", nodes[1]:ask("GET /v1/nodes")[2].status)
  end)

  it("has no node read the versions and tokens again", function()
    local nodes <close> = start(2, {})
    for _, node in ipairs(nodes) do node:ask("GET /v1/nodes") end
    pg:sql("one", "alter table stemma.versions rename to v; alter table stemma.notes rename to n")
    nodes[1]:ask("POST /v1/drain/node2")
    nodes:settle(1)
    assert.are.equal(256, nodes[2]:ask("GET /v1/nodes")[1].partitions)
    pg:sql("one", "alter table stemma.v rename to versions; alter table stemma.n rename to notes")
  end)
end)
