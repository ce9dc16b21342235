-- What the specs of queues share: a script with a consumer, and ways to look at a queue.
local consumers = {}

---A worker notes "N@ATTEMPT" for each job. A job may `sleep`, and fail up to the attempt `fails`.
consumers.SCRIPT = [[
  local worker = stemma.process("worker")
  function worker:run(input)
    self:subscribe(input.path or "/queue:jobs", { selector = input.selector, prefetch = input.prefetch })
    self:wait(function() return false end)
  end
  function worker:init() self.state.done = stemma.list() end
  function worker.on:job(job)
    if type(job) ~= "table" then job = { n = job } end
    if job.sleep then self:sleep(job.sleep) end
    if self.message.attempt <= (job.fails or 0) then error { code = "not_now" } end
    table.insert(self.state.done, job.n .. "@" .. self.message.attempt)
    return job.n
  end
  function worker.on:look() return { message = self.message, sender = self.sender } end
  function worker.on:leave(path) self:unsubscribe(path) end
  function worker.query:done() return table.concat(self.state.done, " ") end
]]

---@param messages table[] From `take` or `peek`.
---@return any[] payloads
function consumers.payloads(messages)
  local payloads = {}
  for i, message in ipairs(messages) do payloads[i] = message.payload end
  return payloads
end

---@return string letters "PAYLOAD REASON" for each dead letter, with commas between.
function consumers.dead(node, path)
  local lines = {}
  for i, letter in ipairs(node:peek(path or "/queue:dead")) do
    lines[i] = ("%s %s"):format(type(letter.payload) == "table" and letter.payload.n or letter.payload,
      letter.headers.reason)
  end
  return table.concat(lines, ", ")
end

return consumers
