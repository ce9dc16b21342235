local modes = require "spec.support.modes"

-- Instances of `main` do as they are told, and list what they hear.
local PEERS = [[
  function main:init() self.state.heard = stemma.list() end
  function main:run()
    self:wait(function() return self.state.fail end)
    error { code = "down" }
  end
  function main.when:conversation(peer)
    self.state.greeted = (self.state.greeted or 0) + 1
    if self.id == "slow" then self:sleep(10) end
    if self.id == "broken" then error { code = "broken" } end
    if self.id == "shy" then return false end
    self.state.peer = peer
  end
  function main.when:ended(peer, outcome)
    table.insert(self.state.heard, {
      peer = peer, status = outcome.status, result = outcome.result, code = outcome.error and outcome.error.code,
    })
  end
  function main.on:converse(to) return self:converse(to) end
  function main.on:hangup(peer) self:hangup(peer) end
  function main.on:say(text) table.insert(self.state.heard, text) end
  function main.on:leave(plan)
    for i = 1, 3 do self:send(plan.to, "say", i) end
    if plan.by == "finish" then self:finish("bye") end
    if plan.by == "failure" then self.state.fail = true end
    if plan.by == "hangup" then self:hangup(plan.to) end
    if plan.by == "cancel" or plan.by == "terminate" then self[plan.by](self, self.path) end
  end
  function main.on:spawn(what) return self:spawn(what, nil, { place = "anywhere" }).path end
]]

local OUTCOMES = {
  finish = { status = "completed", result = "bye" },
  failure = { status = "failed", code = "down" },
  cancel = { status = "cancelled", code = "cancelled" },
  terminate = { status = "terminated", code = "terminated" },
  hangup = { status = "hangup" },
}

local function last_words(peer, by)
  local outcome = OUTCOMES[by]
  return { 1, 2, 3, { peer = peer, status = outcome.status, result = outcome.result, code = outcome.code } }
end

modes.describe("a conversation", function(deploy)
  local function peers(...)
    local node = deploy(PEERS)
    for _, id in ipairs { ... } do node:start("/main:" .. id) end
    return node, function(path) return node:state(path).heard end
  end

  it("begins with a handshake that tells each side the other's path", function()
    local node = peers("a", "slow")
    assert.are.equal("/main:slow", node:call("/main:a", "converse", "/main:slow"))
    assert.are.same({ "/main:a", 10 }, { node:state("/main:slow").peer, node:elapsed() })
  end)

  it("needs no hook", function()
    local node, heard = peers("a")
    node:call("/main:a", "converse", node:start("/idle"))
    node:send("/idle", "finish", 1)
    assert.are.same({ { peer = "/idle", status = "completed", result = 1 } }, heard("/main:a"))
  end)

  for id, code in pairs { shy = "refused", broken = "broken" } do
    it("does not begin if the hook is " .. id, function()
      local node, heard = peers("a", id)
      assert.are.equal(code, node:error_of("call", "/main:a", "converse", "/main:" .. id).code)
      node:cancel("/main:" .. id)
      assert.are.same({}, heard("/main:a"))
    end)
  end

  it("cannot begin with an instance that is missing, has ended or ends first", function()
    local node, heard = peers("a", "slow")
    assert.are.equal("not_found", node:error_of("call", "/main:a", "converse", "/main:none").code)
    local caller = node:ask("/main:a", "converse", "/main:slow")
    node:cancel("/main:slow")
    assert.are.equal("ended", node:error_of("result", caller).code)
    assert.are.equal("ended", node:error_of("call", "/main:a", "converse", "/main:slow").code)
    assert.are.same({}, heard("/main:a"))
  end)

  it("tells of an asker that ended during the handshake", function()
    local node, heard = peers("a", "slow")
    node:send("/main:a", "converse", "/main:slow")
    node:terminate("/main:a")
    node:advance(10)
    assert.are.same({ { peer = "/main:a", status = "terminated", code = "terminated" } }, heard("/main:slow"))
  end)

  for by in pairs(OUTCOMES) do
    for side, pair in pairs { asker = { "/main:a", "/main:b" }, asked = { "/main:b", "/main:a" } } do
      it(("ends with the %s side's %s, heard once and after its messages"):format(side, by), function()
        local node, heard = peers("a", "b")
        local leaver, other = pair[1], pair[2]
        node:call("/main:a", "converse", "/main:b")
        node:send(leaver, "leave", { to = other, by = by })
        if by == "hangup" then node:cancel(leaver) end
        assert.are.same(last_words(leaver, by), heard(other))
        assert.are.same({}, heard(leaver))
      end)
    end
  end

  it("is one, however often and from whichever side it is asked for", function()
    local node, heard = peers("a", "b")
    node:call("/main:a", "converse", "/main:b")
    node:call("/main:a", "converse", "/main:b")
    node:call("/main:b", "converse", "/main:a")
    node:send("/main:b", "leave", { to = "/main:a", by = "finish" })
    assert.are.same(last_words("/main:b", "finish"), heard("/main:a"))
  end)

  it("once hung up tells neither side more, and can begin again", function()
    local node, heard = peers("a", "b")
    for _ = 1, 2 do
      node:call("/main:a", "converse", "/main:b")
      node:call("/main:a", "hangup", "/main:b")
      node:call("/main:a", "hangup", "/main:b")
    end
    node:cancel("/main:b")
    local hangup = { peer = "/main:a", status = "hangup" }
    assert.are.same({ {}, { hangup, hangup } }, { heard("/main:a"), heard("/main:b") })
  end)

  for _, by in ipairs { "finish", "failure", "cancel", "terminate" } do
    it("is there from the start between parent and child, and tells of the child's " .. by, function()
      local node, heard = peers("a")
      local child = node:call("/main:a", "spawn", "main:child")
      node:send(child, "leave", { to = "/main:a", by = by })
      assert.are.same(last_words(child, by), heard("/main:a"))
    end)
  end

  it("between parent and child cannot be hung up, nor doubled", function()
    local node, heard = peers("a")
    local child = node:call("/main:a", "spawn", "main:child")
    assert.are.equal("refused", node:error_of("call", "/main:a", "hangup", child).code)
    assert.are.equal("refused", node:error_of("call", child, "hangup", "/main:a").code)
    assert.are.equal(child, node:call("/main:a", "converse", child))
    node:send(child, "leave", { to = "/main:a", by = "finish" })
    assert.are.same(last_words(child, "finish"), heard("/main:a"))
  end)

  it("does not come with the spawn of a root", function()
    local node, heard = peers("a")
    node:cancel(node:call("/main:a", "spawn", "/main:root"))
    assert.are.same({}, heard("/main:a"))
  end)

  it("never reaches a later instance at the peer's path, until its end has been heard", function()
    local node = deploy(PEERS .. [[
      function main.on:talk(peer)
        self:converse(peer)
        self:sleep(10)
        self:send(peer, "add", "stale")
        return raised(self.call, self, peer, "add", "stale").code
      end
    ]])
    node:start("/main:a")
    local peer = node:call(node:start("/main:parent"), "spawn", "idle:x")
    local talk = node:ask("/main:a", "talk", peer)
    node:send(peer, "finish")
    node:call("/main:parent", "spawn", "idle:x")
    assert.are.equal("ended", node:result(talk))
    assert.are.same({}, node:query(peer, "items"))
    assert.are.equal("nothing", node:call("/main:a", "talk", peer))
  end)
end)
