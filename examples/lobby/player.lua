-- Joins the lobby, plays one game, and ends with whether it won.
local stemma = require "stemma"

local MOVES = { "rock", "paper", "scissors" }

local player = stemma.process("player", { durable = false })

---@param habit { move: string?, thinks: string? }? By default it moves quickly, and at random.
function player:init(habit) self.state = habit or {} end

function player:run()
  self:call("/lobby", "join")
  self:wait(function() return self.state.outcome end)
  return self.state.outcome.won
end

function player.on:move()
  self:sleep(self.state.thinks or math.random() / 2)
  return self.state.move or MOVES[math.random(#MOVES)]
end

function player.on:over(outcome) self.state.outcome = outcome end
