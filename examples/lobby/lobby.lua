-- Pairs players as they come. It is memory only, and so are its games: nothing here touches the disk.
local stemma = require "stemma"

local lobby = stemma.process("lobby", { on_demand = true, durable = false })

-- The conversation is how the lobby hears of a player who goes away while waiting.
function lobby.on:join()
  local player = self:converse(self.sender)
  if not self.state.waiting or self.state.waiting == player then
    self.state.waiting = player
    return
  end
  local players = { self.state.waiting, player }
  self.state.waiting = nil
  for _, each in ipairs(players) do self:hangup(each) end
  self:spawn("game", players)
end

function lobby.when:ended(peer)
  if peer == self.state.waiting then self.state.waiting = nil end
end

function lobby.query:waiting() return self.state.waiting end
