-- Types the `$` lines of a page's console blocks into a shell, and compares what they print with the page.
-- An answer that ends in "..." need only begin so.
local assert = require "luassert"
local shell = require "spec.support.shell"

---@param page string Its text.
---@param server spec.Server What the commands talk to.
---@param folder string Where they are typed.
return function(page, server, folder)
  local path = "PATH=" .. shell.STEMMA:match("(.*)/") .. ":" .. os.getenv("PATH")
  local url, token, typed = "STEMMA_URL=" .. server.url, "STEMMA_TOKEN=" .. server.token, 0
  for block in page:gmatch("```console(\n.-\n)```") do
    for line, expected in block:gsub("\n%$ ", "\n\0"):gmatch("\0([^\n]*)\n([^\0]*)") do
      local done = shell.run { "env", "-C", folder, path, url, token, "sh", "-c", line }
      local start = expected:match("^(.*)%.%.%.\n$")
      local shown = done.status == 0 and done.out or done.err
      assert.are.equal(start or expected, start and shown:sub(1, #start) or shown, line)
      typed = typed + 1
    end
  end
  assert(typed > 0, "the page has no commands")
end
