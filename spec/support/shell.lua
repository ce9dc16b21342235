-- Runs real programs. A command is a list of words, which reach the program as they are.
local lfs = require "lfs"

local shell = {}

---The full path of the program under test.
shell.STEMMA = os.getenv("STEMMA") or lfs.currentdir() .. "/build/stemma"

local function quote(words)
  local quoted = {}
  for i, word in ipairs(words) do quoted[i] = "'" .. tostring(word):gsub("'", [['\'']]) .. "'" end
  return table.concat(quoted, " ")
end

local function status_of(pipe)
  local _, how, number = pipe:close()
  return how == "signal" and 128 + number or number
end

---Runs a command to its end, which must come within a minute.
---@param words (string|number)[]
---@return { status: integer, out: string, err: string }
function shell.run(words)
  local errors = os.tmpname()
  local pipe = assert(io.popen(("timeout 60 %s </dev/null 2>%s"):format(quote(words), quote { errors })))
  local done = { out = pipe:read("a"), status = status_of(pipe) }
  local file <close> = assert(io.open(errors))
  done.err = file:read("a")
  os.remove(errors)
  return done
end

---@class spec.Job
---@field pid string
---@field pipe file*
local Job = {}
Job.__index = Job

---@return string? line The next of stdout and stderr together; nil at their end.
function Job:line() return self.pipe:read("l") end

---Waits for the end.
---@return integer status 137 if it was killed.
---@return string rest What it wrote that was not read yet.
function Job:wait()
  local rest = self.pipe:read("a")
  return status_of(self.pipe), rest
end

---`kill -9`, then as `wait`.
function Job:kill()
  os.execute("kill -9 " .. self.pid)
  return self:wait()
end

function Job:__close()
  if io.type(self.pipe) == "file" then self:kill() end
end

---Starts a command, which is killed when the job is closed: `local job <close> = shell.start { ... }`.
---@param words (string|number)[]
---@return spec.Job
function shell.start(words)
  local pipe = assert(io.popen(("echo $$; exec %s </dev/null 2>&1"):format(quote(words))))
  return setmetatable({ pid = pipe:read("l"), pipe = pipe }, Job)
end

return shell
