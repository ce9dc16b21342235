-- Stock processes, deployed beside the script of every behaviour spec.
local stemma = require "stemma"

-- Keeps what scripts tell it with `note`, outside the instances under test.
local trace = stemma.process("trace", { on_demand = true })
function trace:init() self.state.notes = stemma.list() end
function trace.on:note(line) table.insert(self.state.notes, line) end
function trace.query:notes() return self.state.notes end

-- Makes one call and ends with its answer, so that a spec can leave a request open.
local caller = stemma.process("caller")
function caller:run(ask) return self:call(ask.to, ask.name, ask.payload, ask.options) end

-- Sleeps, then fails with `error` or returns `value`.
local nap = stemma.process("nap")
function nap:run(plan)
  self:sleep(plan.sleep)
  if plan.error then error { code = plan.error } end
  return plan.value
end

-- Lives until it is ended, and keeps what it is given.
local idle = stemma.process("idle")
function idle:init() self.state.items = stemma.list() end
function idle.on:add(item) table.insert(self.state.items, item) end
function idle.on:echo(value) return value end
function idle.on:slow(duration)
  self:sleep(duration)
  return "done"
end
function idle.on:raise(err) error(err) end
function idle.on:finish(result) self:finish(result) end
function idle.query:items() return self.state.items end
