local testing = require "stemma.testing"

describe("the lobby example", function()
  local node
  before_each(function()
    node = testing.new { seed = 1 }
    node:deploy("examples/lobby")
  end)
  after_each(function() node:close() end)

  local function second_wins(first, second)
    node:start("player", first)
    return node:start("player", second, { wait = true })
  end

  it("finds one winner in every pair #threads", function()
    assert.are.same({ players = 400, winners = 200 }, node:start("/main", { games = 200 }, { wait = true }))
  end)

  it("plays by the rules", function()
    assert.is_true(second_wins({ move = "rock" }, { move = "paper" }))
    assert.is_false(second_wins({ move = "rock" }, { move = "scissors" }))
    assert.is_false(second_wins({ move = "rock" }, { move = "rock" }))
  end)

  it("gives the game to the other if a player is slow, or makes up a move", function()
    assert.is_true(second_wins({ move = "paper", thinks = "1m" }, { move = "rock" }))
    assert.is_true(second_wins({ move = "dynamite" }, { move = "rock" }))
  end)

  it("forgets a player who leaves while waiting", function()
    local player = node:start("player")
    assert.are.equal(player, node:query("/lobby", "waiting"))
    node:terminate(player)
    assert.is_nil(node:query("/lobby", "waiting"))
  end)

  it("is empty after a restart", function()
    node:start("player")
    node:restart()
    assert.are.same({}, node:list())
  end)
end)
