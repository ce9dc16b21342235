-- A real `stemma serve`, in a folder and on a port of its own: `local shop <close> = server.start { ... }`.
local files = require "spec.support.files"
local http = require "spec.support.http"
local program = require "spec.support.program"
local shell = require "spec.support.shell"
local socket = require "socket"
local stemma = require "stemma"

local server = {}

---Tries until the function gives something, for half a minute at most.
---@generic T
---@param attempt fun(): T?
---@return T
function server.eventually(attempt)
  for _ = 1, 3000 do
    local result = attempt()
    if result then return result end
    socket.sleep(0.01)
  end
  error("it never came about", 2)
end

---@class spec.ServerOptions
---@field source? string A program to deploy at each start, as app/app.lua.
---@field path? string Or its file or folder.
---@field config? string The text of a config file.
---@field data? string Instead of a new folder.
---@field token? string|false False has it make its own.
---@field listen? string Instead of a new port at each start.
---@field under? string[] A command to run it under.
---@field [integer] string Further options.

---@class spec.Server
---@field options spec.ServerOptions
---@field folder spec.Folder
---@field data string
---@field job spec.Job
---@field port integer
---@field url string
---@field token string
local Server = {}
Server.__index = Server

---@return table[] entries Of its log, since it last started.
function Server:log()
  local entries = {}
  for line in files.read(self.folder.path .. "/log"):gmatch("(.-)\n") do
    assert(line:sub(1, 1) == "{", line)
    entries[#entries + 1] = stemma.json.decode(line)
  end
  return entries
end

---Waits for an entry of its log.
---@param text string
---@return table entry
function Server:logged(text)
  return server.eventually(function()
    for _, entry in ipairs(self:log()) do
      if entry.text == text then return entry end
    end
  end)
end

---Starts it again after its end, on another port.
function Server:start()
  local options, folder = self.options, self.folder
  local listen = options.listen or "127.0.0.1:0"
  local given = options.token == nil and "a-token-for-specs" or options.token or ""
  local words = { "sh", "-c", 'exec env "$@" 2>>"$0"', folder:write("log", ""), "STEMMA_TOKEN=" .. given }
  for _, list in ipairs {
    options.under or {},
    { shell.STEMMA, "serve", "--data", self.data, "--listen", listen, options.path },
    options.config and { "--config", folder:write("config.lua", options.config) } or {},
    options,
  } do
    table.move(list, 1, #list, #words + 1, words)
  end
  self.job = shell.start(words)
  self.url = self:logged("listening").fields.url
  self.port = tonumber(self.url:match("%d+$")) --[[@as integer]]
  self.token = given ~= "" and given or files.read(self.data .. "/token"):match("%S+")
end

---@param field string Of /proc/PID/status, such as "Threads".
---@return number
function Server:measure(field)
  return (assert(tonumber(files.read("/proc/" .. self.job.pid .. "/status"):match(field .. ":%s*(%d+)"))))
end

---@param name? string TERM by default.
function Server:signal(name) os.execute(("kill -%s %s"):format(name or "TERM", self.job.pid)) end

---SIGTERM.
---@return integer status
function Server:stop()
  self:signal()
  return (self.job:wait())
end

---`kill -9`, then `start`.
function Server:restart()
  self.job:kill()
  self:start()
end

-- A clean stop, so that a sanitizer has its say.
function Server:__close()
  local _ <close> = self.folder
  if not self.job or io.type(self.job.pipe) ~= "file" then return end
  local status = self:stop()
  assert(status == 0, ("the server ended with %d: %s")
    :format(status, files.read(self.folder.path .. "/log"):sub(-2000)))
end

---@param token? string
---@return spec.Connection
function Server:connect(token)
  return http.connect(self.port, token or self.token, self.url:match("//(127%.[%d.]+)"))
end

---One request, on a connection of its own; see spec.support.http.
---@return spec.Response
function Server:request(...)
  local connection <close> = self:connect()
  return connection:request(...)
end

---The decoded answer to a request that must succeed.
function Server:ask(...)
  local response = self:request(...)
  assert(response.status == 200, response.body)
  return response.value
end

---@param token? string
function Server:client(token) return require("stemma.client").connect(self.url, token or self.token) end

---Runs `stemma` with these words, against it; see spec.support.program.
function Server:run(words)
  words.env = words.env or {}
  table.insert(words.env, 1, "STEMMA_URL=" .. self.url)
  table.insert(words.env, 1, "STEMMA_TOKEN=" .. self.token)
  return program.run(words)
end

---@param options? spec.ServerOptions
---@return spec.Server
function server.start(options)
  options = options or {}
  local folder = files.scratch()
  options.path = options.source and folder:write("app/app.lua", options.source) or options.path
  local data = options.data or folder.path .. "/data"
  local self = setmetatable({ options = options, folder = folder, data = data }, Server)
  local started, trouble = pcall(self.start, self)
  if started then return self end
  local _ <close> = folder
  local _ <close> = self.job
  error(trouble, 0)
end

return server
