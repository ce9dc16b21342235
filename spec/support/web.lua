-- A server for HTTP calls to go to: `local site <close> = web.start()`. See spec/fixtures/web_server.lua.
local files = require "spec.support.files"
local shell = require "spec.support.shell"

local web = {}

---@class spec.Site
---@field url string
---@field port integer
---@field folder spec.Folder
---@field job spec.Job
local Site = {}
Site.__index = Site

---@param path? string
---@return table[] requests Those that it has had for this path, or all: {method, target, path, headers, query, body}.
function Site:seen(path)
  local requests = {}
  for line in files.read(self.folder.path .. "/log"):gmatch("(.-)\n") do
    local request = assert(load("return " .. line))()
    if not path or request.path == path then requests[#requests + 1] = request end
  end
  return requests
end

function Site:__close()
  local _ <close> = self.folder
  local _ <close> = self.job
end

---@return spec.Site
function web.start()
  local folder = files.scratch()
  local job = shell.start { "lua5.4", "spec/fixtures/web_server.lua", folder:write("log", "") }
  local port = assert(tonumber(job:line()))
  return setmetatable({ folder = folder, job = job, port = port, url = "http://127.0.0.1:" .. port }, Site)
end

return web
