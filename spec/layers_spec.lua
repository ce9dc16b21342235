local files = require "spec.support.files"
local shell = require "spec.support.shell"

it("includes headers only in the order that the architecture gives", function()
  local rank, count = {}, 0
  for name in files.read("docs/architecture.md"):match("```\n(.-)```"):gmatch("%a+") do
    count = count + 1
    rank[name] = count
  end
  local found = shell.run { "grep", "-r", "--include=*.[ch]", '^#include ".*/', "runtime", "bindings" }
  assert.are.equal(0, found.status, found.err)
  for line in found.out:gmatch("[^\n]+") do
    local user, used = line:match('^%a+/(%a+)/.*"(%a+)/')
    assert(rank[user] and rank[used] and rank[user] <= rank[used], line)
  end
end)
