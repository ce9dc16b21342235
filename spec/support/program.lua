-- Uses the `stemma` program as a person would: with a pipe, or at a terminal.
local files = require "spec.support.files"
local shell = require "spec.support.shell"

local program = {}

---A small program that has something for every operation to show.
program.SHOP = "spec/fixtures/shop.lua"

---Runs `stemma` with these words. `input` is its stdin; `env` holds settings such as "NAME=value".
---@param words { input: string?, env: string[]?, [integer]: string|number }
---@return { status: integer, out: string, err: string }
function program.run(words)
  local folder <close> = files.scratch()
  local command = { "sh", "-c", 'exec env "$@" <"$0"', folder:write("input", words.input or "") }
  for _, list in ipairs { words.env or {}, { shell.STEMMA }, words } do
    table.move(list, 1, #list, #command + 1, command)
  end
  return shell.run(command)
end

---@class spec.Terminal
---@field folder spec.Folder
---@field job spec.Job
---@field keys file*
local Terminal = {}
Terminal.__index = Terminal

---Reads the screen's output up to the end of this text.
---@param text string
---@return string read
function Terminal:expect(text)
  local read = ""
  while read:sub(-#text) ~= text do
    read = read .. (self.job.pipe:read(1) or error(("the terminal showed %q, and no %q"):format(read, text)))
  end
  return read
end

---@param keys string
---@param text? string To expect then.
---@return string? read
function Terminal:type(keys, text)
  assert(self.keys:write(keys):flush())
  return text and self:expect(text)
end

function Terminal:__close()
  local _ <close> = self.folder
  local _ <close> = self.keys
  if io.type(self.job.pipe) ~= "file" then return end
  os.execute("kill " .. self.job.pid) -- `timeout` passes this on, as it could not a SIGKILL.
  self.job:wait()
end

---Runs a line of shell, in which `stemma` is the program, at a terminal of its own for at most half a minute.
---@param line string
---@param env? string[]
---@return spec.Terminal
function program.terminal(line, env)
  local folder = files.scratch()
  local keys = folder.path .. "/keys"
  shell.run { "mkfifo", keys }
  local command = {
    "sh", "-c", 'exec env "$@" <"$0"', keys, "TERM=xterm", "SHELL=/bin/sh", "XDG_STATE_HOME=" .. folder.path,
    "PATH=" .. shell.STEMMA:match("(.*)/") .. ":" .. os.getenv("PATH"), table.unpack(env or {}),
  }
  for _, word in ipairs { "timeout", "30", "script", "-qec", "stty cols 120; exec " .. line, "/dev/null" } do
    table.insert(command, word)
  end
  local job = shell.start(command)
  return setmetatable({ folder = folder, job = job, keys = assert(io.open(keys, "w")) }, Terminal)
end

return program
