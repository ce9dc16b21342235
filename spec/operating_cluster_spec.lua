-- The nodes' own tokens, and their metrics.
local cluster = require "spec.support.cluster"
local shell = require "spec.support.shell"

describe("nodes that make their own tokens #cluster", function()
  local function send(node, token)
    local headers = { Authorization = "Bearer " .. token, ["Idempotency-Key"] = "once" }
    return node:request("POST /v1/send/queue:jobs/job", "1", headers).status
  end

  it("take each other's, with the same rights and keys, until one is revoked", function()
    local nodes <close> = cluster.start(2, { token = false })
    local first, second = nodes[1].token, nodes[2].token
    assert.are_not.equal(first, second)
    for _, node in ipairs(nodes) do
      assert.are.same({ 200, 200, 401 }, { send(node, first), send(node, second), send(node, "") })
    end
    assert.are.equal(1, nodes[1]:ask("GET /v1/inspect/queue:jobs").state.depth)
    assert.are.equal(0, nodes[2]:stop())
    local visitor <close> = nodes[1]:client(second)
    local made = visitor:token(nil, nil, { role = "message" })
    local listed = visitor:token("list")
    assert.are.same({ "node node1", "node node2" }, { listed[1].name, listed[2].name })

    visitor:token("revoke", listed[2].id)
    assert.are.same({ 401, 200 }, { send(nodes[1], second), send(nodes[1], made.token) })
    nodes[2]:start()
    assert.are_not.equal(second, nodes[2].token)
    assert.are.same({ 401, 200 }, { send(nodes[2], second), send(nodes[1], nodes[2].token) })
    nodes[2]:ask("POST /v1/token/revoke/" .. listed[1].id)
    assert.are.equal(401, send(nodes[1], first))
  end)

  it("keep only digests in the store, and nothing of STEMMA_TOKEN", function()
    local nodes <close> = cluster.start(1, { token = false })
    local given = nodes:add { token = "given-to-one-node" }
    assert.are.equal(401, send(nodes[1], given.token))
    assert.are.equal(1, #given:ask("POST /v1/token/list"))
    local dump = shell.run { "pg_dump", nodes.url }.out
    local function has(text)
      local hex = text:gsub(".", function(byte) return ("%02x"):format(byte:byte()) end)
      return (dump:find(text, 1, true) or dump:find(hex, 1, true)) ~= nil
    end
    local digest = shell.run { "sh", "-c", 'printf %s "$0" | sha256sum', nodes[1].token }.out:match("%x+")
    assert.are.same({ true, false, false }, { has(digest), has(nodes[1].token), has(given.token) })
  end)
end)

describe("a node's metrics #cluster", function()
  it("count the nodes, its partitions and what it has exported, and say whose each figure is", function()
    local nodes <close> = cluster.start(2)
    for i = 1, 24 do nodes[1]:ask(("POST /v1/send/queue:%d/job"):format(i), "1") end
    nodes[1]:ask("POST /v1/drain/node2")
    for i, partitions in ipairs { 256, 0 } do
      local text = nodes[i]:request("GET /metrics").body
      assert.matches(('\nstemma_partitions{node="node%d"} %d\n'):format(i, partitions), text, nil, true)
      assert.matches('\nstemma_nodes{status="up"} 1\n.*\nstemma_nodes{status="drained"} 1\n', text)
      assert.matches("\nstemma_exported_messages_total [1-9].*\nstemma_exported_bytes_total [1-9]", text)
      assert.matches('\nstemma_queue_depth{path="/queue:24"} 1\n', text)
      assert.matches("# HELP stemma_steps_total [^\n]* Of this node.\n", text)
      assert.matches("# HELP stemma_queue_depth [^\n]* Of all nodes together", text)
    end
  end)
end)
