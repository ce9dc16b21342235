-- Debian's python3-stomp and npm's stompit play the same scenes, and print what they saw.
local authority = require "spec.support.authority"
local client = require "stemma.client"
local cluster = require "spec.support.cluster"
local shell = require "spec.support.shell"
local stemma = require "stemma"
local stomp = require "spec.support.stomp"

local SCENES = {
  auto = { got = { "1", "2", "3" }, left = {} },
  client = { left = { "3" } },
  individual = { left = { "1", "3" } },
  nack = { again = { "1", "true", "2" } },
  transactions = { sent = { "outside", "committed" }, left = { "committed" } },
  heart_beats = { got = { "alive" } },
  reply_to = { got = { "re: ping", "7" } },
  durable_activemq = { got = { "1", "2" }, after_removal = { "4" } },
  durable_rabbitmq = { got = { "1", "2" }, after_removal = { "4" } },
}

for name, words in pairs {
  ["python3-stomp, with STOMP 1.1"] = { stomp.PYTHON, "spec/fixtures/stomp_client.py", "1.1" },
  ["python3-stomp, with STOMP 1.2"] = { stomp.PYTHON, "spec/fixtures/stomp_client.py", "1.2" },
  ["python3-stomp, over TLS"] = { stomp.PYTHON, "spec/fixtures/stomp_client.py", "1.2", tls = true },
  ["python3-stomp, through three nodes in turn #cluster"] =
    { stomp.PYTHON, "spec/fixtures/stomp_client.py", "1.2", nodes = 3 },
  ["stompit"] = { "node", "spec/fixtures/stomp_client.js" },
} do
  describe(name, function()
    local seen
    lazy_setup(function()
      local ca <close> = words.tls and authority.new()
      local nodes <close> = words.nodes and cluster.start(words.nodes, { "--stomp", "127.0.0.1:0" })
      local alone <close> = not nodes and stomp.serve { config = ca and authority.setting(ca:issue("broker")) }
      local broker, addresses = alone or nodes[1], {}
      for i, node in ipairs(nodes or { alone }) do addresses[i] = stomp.address(node) end
      local admin <close> = client.connect(broker.url, broker.token, { ca_file = ca and ca.file })
      admin:start("/queue:nack", { backoff = "10ms" })
      for _, queue in ipairs { "client-individual", "tx" } do admin:start("/queue:" .. queue, { prefetch = 9 }) end
      if ca then table.insert(words, 1, "CA_FILE=" .. ca.file) end
      local address = table.concat(addresses, ",")
      local done = shell.run { "env", "ADDRESS=" .. address, "TOKEN=" .. broker.token, table.unpack(words) }
      assert.are.equal(0, done.status, done.err)
      seen = stemma.json.decode(done.out)
    end)

    for scene, expected in pairs(SCENES) do
      it("plays " .. scene, function() assert.are.same(expected, seen[scene]) end)
    end
  end)
end
