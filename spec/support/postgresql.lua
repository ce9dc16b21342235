-- A private PostgreSQL on loopback, with the databases `one` and `two`: `local pg <close> = postgresql.start()`.
local files = require "spec.support.files"
local server = require "spec.support.server"
local shell = require "spec.support.shell"
local socket = require "socket"

local postgresql = {}

local BIN = shell.run { "sh", "-c", "ls -d /usr/lib/postgresql/*/bin | sort -V | tail -1" }.out:match("[^\n]*")
local IS_ROOT = shell.run { "id", "-u" }.out == "0\n"

-- PostgreSQL refuses to run as root.
local function as_owner(program, ...)
  if not IS_ROOT then return { BIN .. "/" .. program, ... } end
  return { "setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups", BIN .. "/" .. program, ... }
end

---@class spec.Postgresql
---@field folder spec.Folder
---@field port integer
---@field job spec.Job
---@field syncs boolean?
local Postgresql = {}
Postgresql.__index = Postgresql

---@param database string
---@param port? integer Of something that stands before it.
function Postgresql:url(database, port)
  return ("postgresql://stemma@127.0.0.1:%d/%s?sslmode=disable"):format(port or self.port, database)
end

---@return string output Its rows, with | between columns.
function Postgresql:sql(database, text)
  local done = shell.run { BIN .. "/psql", "-XAtq", "-c", text, self:url(database) }
  assert(done.status == 0, done.err)
  return (done.out:gsub("\n$", ""))
end

-- After a kill it will not start until the last of its old processes has gone.
function Postgresql:start()
  server.eventually(function()
    self.job = shell.start(as_owner("postgres", "-D", self.folder.path, "-h", "127.0.0.1", "-k", "", "-p", self.port,
      "--max_prepared_transactions=64", "--max_connections=150", "--deadlock_timeout=20ms", "--lc_messages=C",
      "--shared_memory_type=mmap", "--dynamic_shared_memory_type=mmap", "--fsync=" .. (self.syncs and "on" or "off"),
      "--log_min_messages=log", "--log_checkpoints=off"))
    for line in self.job.pipe:lines() do
      if line:find("ready to accept connections") then return true end
    end
    self.job:wait()
  end)
end

---`kill -9` of it and of all its children.
function Postgresql:kill()
  local pid = self.job.pid
  os.execute(("kill -STOP %s; kill -9 $(cat /proc/%s/task/%s/children) 2>/dev/null"):format(pid, pid, pid))
  self.job:kill()
end

function Postgresql:__close()
  local _ <close> = self.folder
  if io.type(self.job.pipe) ~= "file" then return end
  os.execute("kill -QUIT " .. self.job.pid)
  self.job:wait()
end

---@param syncs? boolean Whether commits reach the disk. A kill loses nothing either way.
---@return spec.Postgresql
function postgresql.start(syncs)
  local folder, probe = files.scratch(), assert(socket.bind("127.0.0.1", 0))
  local _, port = probe:getsockname()
  local self = setmetatable({ folder = folder, port = tonumber(port), syncs = syncs }, Postgresql)
  probe:close()
  if IS_ROOT then shell.run { "chown", "postgres", folder.path } end
  local made = shell.run(as_owner("initdb", folder.path, "-Ustemma", "-Atrust", "-EUTF8", "--no-locale", "-N"))
  assert(made.status == 0, made.err)
  self:start()
  for _, name in ipairs { "one", "two" } do self:sql("postgres", "create database " .. name) end
  return self
end

return postgresql
