-- Sends pairs of players to the lobby, and counts the winners.
local stemma = require "stemma"

local main = stemma.process("main", { durable = false })

---@param input { games: integer? }?
function main:run(input)
  local players, winners = {}, 0
  for i = 1, 2 * (input and input.games or 8) do
    players[i] = self:spawn("player:" .. i, nil, { place = "anywhere" })
  end
  for _, won in ipairs(self:all(players)) do
    if won then winners = winners + 1 end
  end
  return { players = #players, winners = winners }
end
