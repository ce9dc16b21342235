-- Files for specs to read and write.
local lfs = require "lfs"
local shell = require "spec.support.shell"

local files = {}

---@param path string
---@return string text
function files.read(path)
  local file <close> = assert(io.open(path, "rb"))
  return file:read("a")
end

---@param folder string
---@param suffix string
---@return string[] names Those in the folder that end so, sorted.
function files.list(folder, suffix)
  local names = {}
  for name in lfs.dir(folder) do
    if name:sub(-#suffix) == suffix then names[#names + 1] = name end
  end
  table.sort(names)
  return names
end

---@class spec.Folder
---@field path string
local Folder = {}
Folder.__index = Folder

function Folder:__close() shell.run { "rm", "-rf", self.path } end

---@param name string It may lead through folders that are not there yet.
---@param text string
---@return string path
function Folder:write(name, text)
  local path = self.path .. "/" .. name
  for slash in name:gmatch("()/") do lfs.mkdir(self.path .. "/" .. name:sub(1, slash - 1)) end
  local file <close> = assert(io.open(path, "wb"))
  assert(file:write(text))
  return path
end

---An empty folder, which goes when it is closed: `local folder <close> = files.scratch()`.
---@return spec.Folder
function files.scratch()
  local path = os.tmpname()
  assert(os.remove(path) and lfs.mkdir(path))
  return setmetatable({ path = path }, Folder)
end

---Replaces text that must be there.
---@param text string
---@param old string
---@param new string
---@return string edited
function files.edit(text, old, new)
  local first, last = text:find(old, 1, true)
  assert(first, "there is no " .. old)
  return text:sub(1, first - 1) .. new .. text:sub(last + 1)
end

return files
