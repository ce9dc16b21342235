-- Headless Chromium, driven through chromedriver: `local page <close> = browser.open()`.
local files = require "spec.support.files"
local http = require "socket.http"
local ltn12 = require "ltn12"
local server = require "spec.support.server"
local shell = require "spec.support.shell"
local socket = require "socket"
local stemma = require "stemma"

local browser = {}

---What `press` takes for keys that are no character.
browser.KEYS = { tab = "\u{E004}", enter = "\u{E007}", escape = "\u{E00C}", left = "\u{E012}", right = "\u{E014}",
  down = "\u{E015}" }

local PATIENCE_SECONDS = 20
local ELEMENT = "element-6066-11e4-a52e-4f735466cecf" -- Fixed by the WebDriver standard.

local FIND = [[
  const [selector, text] = arguments;
  return [...document.querySelectorAll(selector)]
    .filter((element) => element.checkVisibility() && element.textContent.includes(text));]]

---@class spec.Page
---@field driver spec.Job
---@field folder spec.Folder
---@field url string Of the driver, and then of the session.
local Page = {}
Page.__index = Page

---One WebDriver command.
---@return any value
---@return string? trouble
function Page:try(method, command, arguments)
  local body, answer = method == "POST" and stemma.json.encode(arguments or {}) or "", {}
  assert(http.request {
    url = self.url .. command,
    method = method,
    headers = { ["Content-Length"] = #body },
    source = ltn12.source.string(body),
    sink = ltn12.sink.table(answer),
  })
  local value = stemma.json.decode(table.concat(answer)).value
  if type(value) == "table" and value.error then return nil, value.message end
  return value
end

function Page:command(...)
  local value, trouble = self:try(...)
  if trouble then error(trouble, 0) end
  return value
end

function Page:devtools(name, parameters)
  return self:command("POST", "/goog/cdp/execute", { cmd = name, params = parameters })
end

---@param script string The body of a function.
function Page:evaluate(script, ...)
  return self:command("POST", "/execute/sync", { script = script, args = stemma.list(...) })
end

---@param url string
function Page:visit(url) self:command("POST", "/url", { url = url }) end

---The visible elements that match and, if given, contain the text.
---@param selector string
---@param text? string
---@return table[]
function Page:all(selector, text) return self:evaluate(FIND, selector, text or "") end

---@param what string For the error.
---@param attempt fun(): any
function Page:await(what, attempt)
  local deadline = socket.gettime() + PATIENCE_SECONDS
  return server.eventually(function()
    local result = attempt()
    if result or socket.gettime() < deadline then return result end
    local shown = self:evaluate("return document.body.innerText.slice(0, 3000)")
    error(("waited in vain for %s. The page says:\n%s\n%s"):format(what, shown, table.concat(self:errors(), "\n")), 0)
  end)
end

---Waits until `all` gives something.
function Page:sees(selector, text)
  self:await(selector .. " " .. (text or ""), function() return self:all(selector, text)[1] end)
end

---Waits until `all` gives nothing.
function Page:misses(selector, text)
  self:await("the end of " .. selector, function() return not self:all(selector, text)[1] end)
end

-- The page may redraw an element between the finding and the command, so both are tried again.
function Page:act(selector, text, command, arguments)
  self:await(selector .. " " .. (text or ""), function()
    local element = self:all(selector, text)[1]
    return element and not select(2, self:try("POST", "/element/" .. element[ELEMENT] .. command, arguments))
  end)
end

function Page:click(selector, text) self:act(selector, text, "/click") end

---Replaces what a field holds.
function Page:type(selector, text)
  self:act(selector, nil, "/clear")
  self:act(selector, nil, "/value", { text = text })
end

---@param keys string Pressed one after another, wherever the keyboard is.
function Page:press(keys)
  local strokes = {}
  for key in keys:gmatch(utf8.charpattern) do
    table.insert(strokes, { type = "keyDown", value = key })
    table.insert(strokes, { type = "keyUp", value = key })
  end
  self:command("POST", "/actions", { actions = { { type = "key", id = "keyboard", actions = strokes } } })
end

---@param width integer
---@param height integer
---@param scheme "light"|"dark" What the system prefers.
function Page:screen(width, height, scheme)
  local size = { width = width, height = height, deviceScaleFactor = 1, mobile = false }
  self:devtools("Emulation.setDeviceMetricsOverride", size)
  self:devtools("Emulation.setEmulatedMedia", { features = { { name = "prefers-color-scheme", value = scheme } } })
end

---@return string[] errors Uncaught ones and breaches of the security policy, since the last call.
function Page:errors()
  local errors = {}
  for _, entry in ipairs(self:command("POST", "/se/log", { type = "browser" })) do
    if entry.level == "SEVERE" and entry.source ~= "network" then table.insert(errors, entry.message) end
  end
  return errors
end

function Page:__close()
  local _ <close> = self.folder
  local _ <close> = self.driver
  self:try("DELETE", "")
end

---@return spec.Page
function browser.open()
  local folder = files.scratch()
  local driver = shell.start { "env", "TMPDIR=" .. folder.path, "chromedriver", "--port=0" }
  local port
  repeat port = assert(driver:line(), "chromedriver did not start"):match("successfully on port (%d+)") until port
  local page = setmetatable({ folder = folder, driver = driver, url = "http://127.0.0.1:" .. port }, Page)
  local flags = {
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync", "--disable-dev-shm-usage",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    shell.run { "id", "-u" }.out == "0\n" and "--no-sandbox" or nil, -- It will not start as root otherwise.
  }
  local wanted = { ["goog:chromeOptions"] = { args = flags }, ["goog:loggingPrefs"] = { browser = "SEVERE" } }
  local session, trouble = page:try("POST", "/session", { capabilities = { alwaysMatch = wanted } })
  if trouble then
    local _ <close> = page
    error(trouble, 0)
  end
  page.url = page.url .. "/session/" .. session.sessionId
  page:screen(1280, 900, "light")
  return page
end

return browser
