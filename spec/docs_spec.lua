-- Runs the Lua blocks of every page, in order, in a folder and on a node of the page's own.
--   A block whose first line is `-- NAME.lua` is that file: a spec is run, and any other must deploy.
--   Any other block is typed at the prompt. `X --> VALUE` and `X --> raises CODE` are checked.
local files = require "spec.support.files"
local lfs = require "lfs"
local shell = require "spec.support.shell"
local stemma = require "stemma"
local testing = require "stemma.testing"

local ROOT = lfs.currentdir()

local function check_file(name)
  local done = name:find("_spec%.lua$") and shell.run { "busted", "--lua=lua5.4", name }
    or shell.run { shell.STEMMA, "check", name }
  assert.are.equal(0, done.status, name .. ": " .. done.out .. done.err)
end

local function with_checks(line)
  local expression, answer = line:match("^(.-) %-%-> (.*)$")
  if not expression then return line end
  local code = answer:match("^raises (%S+)$")
  if code then expression = ("select(2, pcall(function() return %s end)).code"):format(expression) end
  return ("assert.are.same(%s, (%s))"):format(code and ("%q"):format(code) or answer, expression)
end

local function prompt_on(node)
  return setmetatable({ stemma = stemma, assert = assert }, {
    __index = function(_, name)
      return _G[name] or node[name] and function(...) return node[name](node, ...) end
    end,
  })
end

local function run_page(page, text)
  local folder <close> = files.scratch()
  local node <close> = testing.new()
  local prompt = prompt_on(node)
  assert(lfs.link(ROOT .. "/examples", folder.path .. "/examples", true))
  assert(lfs.chdir(folder.path))
  for start, block in text:gmatch("\n```lua\n()(.-)\n```") do
    local name = block:match("^%-%- (%S+%.lua)\n")
    if name then
      folder:write(name, block)
      check_file(name)
    else
      local lines_above = text:sub(1, start - 1):gsub("[^\n]", "")
      assert(load(lines_above .. block:gsub("[^\n]+", with_checks), "@" .. page, "t", prompt))()
    end
  end
end

local function anchors_of(text)
  local anchors = {}
  for heading in text:gmatch("\n#+ ([^\n]+)") do anchors[heading:lower():gsub("[^%w _-]", ""):gsub(" ", "-")] = true end
  return anchors
end

local pages = { "README.md" }
for _, name in ipairs(files.list("docs", ".md")) do table.insert(pages, "docs/" .. name) end

for _, page in ipairs(pages) do
  local text = files.read(page)

  describe(page, function()
    after_each(function() lfs.chdir(ROOT) end)

    if text:find("\n```lua\n") then
      it("has Lua examples that do what it says", function() run_page(page, text) end)
    end

    it("is listed in the README, and links only to files and headings that exist", function()
      assert.is_true(page == "README.md" or files.read("README.md"):find("(" .. page .. ")", 1, true) ~= nil)
      for target in text:gsub("```.-```", ""):gmatch("%]%(([^)#:]+)[)#]") do
        assert.is_not_nil(lfs.attributes(page:gsub("[^/]*$", "") .. target), target)
      end
      for target, anchor in text:gmatch("%]%(([^)#:]*)#([^)]+)%)") do
        local linked = target == "" and text or files.read(page:gsub("[^/]*$", "") .. target)
        assert.is_true(anchors_of(linked)[anchor], target .. "#" .. anchor)
      end
    end)
  end)
end
