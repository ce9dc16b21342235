-- Plain HTTP/1.1 on a socket, so that a spec decides each byte and when it goes.
local socket = require "socket"
local stemma = require "stemma"

local http = {}

---@class spec.Response
---@field status integer
---@field headers table<string, string> By name in lower case.
---@field body string
---@field value any The body decoded, if it is JSON.
---@field code string? That of its error.

---@class spec.Connection
---@field socket table
---@field token string?
local Connection = {}
Connection.__index = Connection

function Connection:__close() self.socket:close() end

---@param bytes string
function Connection:write(bytes) assert(self.socket:send(bytes)) end

---@param line string Such as "POST /v1/start/order".
---@param body? string
---@param headers? table<string, string|integer|false> False leaves one of the usual ones out.
---@return string request
function Connection:format(line, body, headers)
  local all = { Host = "localhost", Authorization = "Bearer " .. self.token, ["Content-Length"] = body and #body }
  for name, value in pairs(headers or {}) do all[name] = value end
  local lines = { line .. " HTTP/1.1" }
  for name, value in pairs(all) do lines[#lines + 1] = value and name .. ": " .. value or nil end
  return table.concat(lines, "\r\n") .. "\r\n\r\n" .. (body or "")
end

---As `format`, and sends it.
function Connection:send(...) self:write(self:format(...)) end

---@return spec.Response? response Nil if the server has closed the connection.
function Connection:read()
  local function receive(what)
    local text, trouble = self.socket:receive(what)
    assert(trouble ~= "timeout", "the server neither answers nor hangs up")
    return text
  end
  local line = receive("*l")
  if not line then return nil end
  local response = { status = tonumber(line:match("^HTTP/1.1 (%d+)")), headers = {} }
  for name, value in function() return (receive("*l") or ""):match("^(.-): (.*)") end do
    response.headers[name:lower()] = value
  end
  local size = tonumber(response.headers["content-length"])
  response.body = size == 0 and "" or size and receive(size)
  if not response.body then return nil end
  if response.headers["content-type"] == "application/json" then
    response.value = stemma.json.decode(response.body)
    response.code = response.status ~= 200 and response.value.error.code or nil
  end
  return response
end

---As `send`, then `read`.
---@return spec.Response
function Connection:request(...)
  self:send(...)
  return (assert(self:read(), "the server hung up"))
end

---@param port integer On loopback.
---@param token string
---@param host? string Another address of loopback.
---@return spec.Connection
function http.connect(port, token, host)
  local connected = assert(socket.connect(host or "127.0.0.1", port))
  connected:settimeout(30)
  connected:setoption("tcp-nodelay", true)
  return setmetatable({ socket = connected, token = token }, Connection)
end

return http
