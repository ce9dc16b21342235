-- STOMP on a socket, so that a spec decides each byte and when it goes.
local server = require "spec.support.server"
local socket = require "socket"

local stomp = {}

---The system's own, which is the one that has Debian's python3-stomp.
stomp.PYTHON = os.getenv("PYTHON") or "/usr/bin/python3"

---@param options? spec.ServerOptions
---@return spec.Server
function stomp.serve(options)
  options = options or {}
  table.move({ "--stomp", "127.0.0.1:0" }, 1, 2, #options + 1, options)
  return server.start(options)
end

---@param broker spec.Server
---@return string address HOST:PORT
function stomp.address(broker) return broker:logged("listening").fields.stomp end

---@param broker spec.Server
---@param path string
---@return table state Of a queue; empty if there is none.
function stomp.state(broker, path) return (broker:request("GET /v1/inspect" .. path).value.state or {}) end

---@class spec.Frame
---@field command string
---@field headers table<string, string> With their escapes.
---@field body string

---@class spec.Session
---@field socket table
---@field early spec.Frame[] Messages that came before a receipt.
---@field connected spec.Frame?
local Session = {}
Session.__index = Session

function Session:close() self.socket:close() end
Session.__close = Session.close

---@param command string
---@param headers? table<string, any>
---@param body? string
---@return string
function stomp.format(command, headers, body)
  local lines = { command, body and "content-length:" .. #body }
  for name, value in pairs(headers or {}) do lines[#lines + 1] = value and name .. ":" .. value or nil end
  return table.concat(lines, "\n") .. "\n\n" .. (body or "") .. "\0"
end

---@param bytes string
function Session:write(bytes) assert(self.socket:send(bytes)) end

function Session:send(...) self:write(stomp.format(...)) end

---@return spec.Frame? frame Nil if the server has closed the connection.
function Session:read()
  local function receive(what)
    local text, trouble = self.socket:receive(what)
    assert(trouble ~= "timeout", "the server neither answers nor hangs up")
    return text
  end
  local frame = { headers = {} }
  repeat frame.command = receive("*l") until frame.command ~= ""
  if not frame.command then return nil end
  for name, value in function() return receive("*l"):match("^(.-):(.*)") end do
    assert(not frame.headers[name], name)
    frame.headers[name] = value
  end
  local rest = receive((tonumber(frame.headers["content-length"]) or 0) + 1)
  assert(rest:sub(-1) == "\0")
  frame.body = rest:sub(1, -2)
  return frame
end

---Sends a frame, and waits for its receipt.
function Session:ask(command, headers, body)
  headers.receipt = "asked"
  self:send(command, headers, body)
  for frame in self.read, self do
    if frame.command == "RECEIPT" then return assert(frame.headers["receipt-id"] == "asked") end
    assert(frame.command == "MESSAGE", frame.body)
    table.insert(self.early, frame)
  end
  error("the server hung up", 2)
end

---@return spec.Frame
function Session:message()
  local frame = table.remove(self.early, 1) or assert(self:read(), "the server hung up")
  assert(frame.command == "MESSAGE", frame.body)
  return frame
end

---@param count integer
---@return string[] bodies Of the next messages.
function Session:bodies(count)
  local bodies = {}
  for i = 1, count do bodies[i] = self:message().body end
  return bodies
end

---Reads up to an ERROR, after which the server must hang up.
---@return string code
---@return spec.Frame
function Session:failure()
  local frame
  repeat frame = assert(self:read(), "the server hung up with no ERROR") until frame.command == "ERROR"
  assert(self:read() == nil, "a frame came after the ERROR")
  self:close()
  return frame.headers.code, frame
end

---A connection on which nothing has been said.
---@param broker spec.Server
---@return spec.Session
function stomp.dial(broker)
  local connected = assert(socket.connect("127.0.0.1", stomp.address(broker):match("%d+$")))
  connected:settimeout(30)
  connected:setoption("tcp-nodelay", true)
  return setmetatable({ socket = connected, early = {} }, Session)
end

---@param broker spec.Server
---@param headers? table<string, any> False leaves one of the usual ones out.
---@return spec.Session
function stomp.connect(broker, headers)
  local session, all = stomp.dial(broker), { ["accept-version"] = "1.2", passcode = broker.token }
  for name, value in pairs(headers or {}) do all[name] = value end
  session:send("CONNECT", all)
  session.connected = assert(session:read())
  assert(session.connected.command == "CONNECTED", session.connected.body)
  return session
end

return stomp
