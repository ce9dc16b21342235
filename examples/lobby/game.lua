-- Rock, paper, scissors, until one player wins. One who leaves, or takes too long, loses.
local stemma = require "stemma"

local BEATS = { rock = "scissors", paper = "rock", scissors = "paper" }
local ROUNDS, PATIENCE = 20, "5s"

local game = stemma.process("game")

---@param players string[]
---@return string? winner None after too many draws, or if neither moves.
function game:play(players)
  for _ = 1, ROUNDS do
    local asked = {}
    for i, player in ipairs(players) do asked[i] = self:request(player, "move", nil, { timeout = PATIENCE }) end
    local moves = self:settle(asked)
    local first, second = moves[1].value, moves[2].value
    if not BEATS[first] then return BEATS[second] and players[2] end
    if not BEATS[second] or BEATS[first] == second then return players[1] end
    if first ~= second then return players[2] end
  end
end

function game:run(players)
  local winner = self:play(players)
  self:log("info", ("%s against %s: %s wins"):format(players[1], players[2], winner or "nobody"))
  for _, player in ipairs(players) do self:send(player, "over", { won = player == winner }) end
end
