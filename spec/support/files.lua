-- Files for specs to read.
local lfs = require "lfs"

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

return files
