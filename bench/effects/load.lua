-- 64 durable instances that each do one thing over and over. The result is how many times a second, in all.
local stemma = require "stemma"

local DEEDS = {
  transact = function(self, input)
    local from, to = math.random(input.accounts), math.random(input.accounts)
    self:transact(function(tx)
      tx:exec("bank", "update accounts set balance = balance - $1 where id = $2 and balance >= $1", 1, from)
      tx:exec("bank", "update accounts set balance = balance + $1 where id = $2", 1, to)
    end)
  end,
  http = function(self, input) self:http { url = input.url } end,
}

local worker = stemma.process("worker")

function worker:run(input)
  local count = 0
  while self:now() < input.stop do
    DEEDS[input.deed](self, input)
    count = count + 1
  end
  return count
end

local main = stemma.process("main")

function main:run(input)
  local began, workers, total = self:now(), {}, 0
  input.stop = began + input.seconds
  for i = 1, 64 do workers[i] = self:spawn("/worker:" .. i, input) end
  for _, count in ipairs(self:all(workers)) do total = total + count end
  return total / (self:now() - began)
end
