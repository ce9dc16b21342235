local stemma = require "stemma"

local letters = stemma.process("letters", { on_demand = true })

function letters:init() self.state.written = stemma.list() end

function letters.on:confirm(move)
  table.insert(self.state.written, ("Dear %s, you have sent %d to %s."):format(move.from, move.amount, move.to))
end

function letters.on:written() return self.state.written end
