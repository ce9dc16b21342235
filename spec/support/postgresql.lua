-- A private PostgreSQL on loopback, with the databases `one` and `two`: `local pg <close> = postgresql.start()`.
local files = require "spec.support.files"
local server = require "spec.support.server"
local shell = require "spec.support.shell"
local socket = require "socket"

local postgresql = {}

local BIN = shell.run { "sh", "-c", "ls -d /usr/lib/postgresql/*/bin | sort -V | tail -1" }.out:match("[^\n]*")
local IS_ROOT = shell.run { "id", "-u" }.out == "0\n"
local IS_ONLY_USER = files.read("/proc/self/uid_map"):match("(%d+)%s*$") == "1" -- Of a user namespace.

-- PostgreSQL refuses to run as root.
local function as_owner(program, ...)
  if not IS_ROOT then return { BIN .. "/" .. program, ... } end
  if IS_ONLY_USER then return { "unshare", "--user", "--map-user=1", BIN .. "/" .. program, ... } end
  return { "setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups", BIN .. "/" .. program, ... }
end

---@class spec.Postgresql
---@field folder spec.Folder
---@field host string
---@field port integer
---@field job spec.Job
---@field syncs boolean?
local Postgresql = {}
Postgresql.__index = Postgresql

---@param database string
---@param port? integer Of something that stands before it.
function Postgresql:url(database, port)
  return ("postgresql://stemma@%s:%d/%s?sslmode=disable"):format(self.host, port or self.port, database)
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
    local words = { "sh", "-c", 'exec "$@" >"$0" 2>&1', self.folder:write("log", "") }
    local command = as_owner("postgres", "-D", self.folder.path, "-h", self.host, "-k", "", "-p", self.port,
      "--max_prepared_transactions=64", "--max_connections=150", "--deadlock_timeout=20ms", "--lc_messages=C",
      "--shared_memory_type=mmap", "--dynamic_shared_memory_type=mmap", "--fsync=" .. (self.syncs and "on" or "off"),
      "--log_min_messages=log", "--log_checkpoints=off")
    self.job = shell.start(table.move(command, 1, #command, #words + 1, words))
    local outcome = server.eventually(function()
      local log = files.read(self.folder.path .. "/log")
      return log:match("ready to accept connections") or log:match("%[" .. self.job.pid .. "%] (FATAL)")
    end)
    if outcome ~= "FATAL" then return true end
    self.job:kill()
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
---@param host? string An address of a private network, instead of loopback.
---@return spec.Postgresql
function postgresql.start(syncs, host)
  local folder, probe = files.scratch(), assert(socket.bind("127.0.0.1", 0))
  local _, port = probe:getsockname()
  local self = setmetatable({ folder = folder, port = tonumber(port), syncs = syncs }, Postgresql)
  self.host = host or "127.0.0.1"
  probe:close()
  if IS_ROOT and not IS_ONLY_USER then shell.run { "chown", "postgres", folder.path } end
  local made = shell.run(as_owner("initdb", folder.path, "-Ustemma", "-Atrust", "-EUTF8", "--no-locale", "-N"))
  assert(made.status == 0, made.err)
  if host then folder:write("pg_hba.conf", "host all all samenet trust") end
  self:start()
  for _, name in ipairs { "one", "two" } do self:sql("postgres", "create database " .. name) end
  return self
end

local shared, made = nil, {}

---An empty store, in place of the last that this gave, on a server that lasts until Busted exits.
---@param number? integer Stores with different numbers can be in use together.
---@return string url
function postgresql.store(number)
  if not shared then
    shared = postgresql.start()
    require("busted").subscribe({ "exit" }, function() return nil, shared:__close() or true end)
  end
  local database = "store" .. (number or 1)
  if made[database] then shared:sql(database, "drop schema if exists stemma cascade") end
  made[database] = made[database] or shared:sql("postgres", "create database " .. database)
  return shared:url(database)
end

return postgresql
