-- store_spec.lua changes single bits. These are the ways in which a disk or a copy spoils whole pages.
local files = require "spec.support.files"
local shell = require "spec.support.shell"
local testing = require "stemma.testing"

local PAGE = 8192
local ARCHIVE = "spec/fixtures/released/0.1.0.tar.xz"

local function extract(name) return shell.run { "tar", "-xOf", ARCHIVE, "./data/" .. name }.out end

local function read_all(database, lock)
  local folder <close> = files.scratch()
  folder:write("stemma.db", database)
  folder:write("stemma.lock", lock)
  local ok, found = pcall(function()
    local node <close> = testing.new { data = folder.path, now = "2030-01-01T00:01:00Z", seed = 1 }
    local all = { node:versions(), node:token("list"), node:faults(), node:peek("/queue:backlog", { max = 2000 }) }
    for _, row in ipairs(node:list()) do all[row.path] = { row.status, node:inspect(row.path).state } end
    return all
  end)
  return ok, found, folder.path
end

describe("a damaged store is named as that, or else gives the right answers, #slow", function()
  local whole, lock = extract("stemma.db"), extract("stemma.lock")
  local function page(number) return whole:sub(number * PAGE + 1, (number + 1) * PAGE) end
  local function with(number, bytes)
    bytes = bytes .. ("\0"):rep(PAGE - #bytes)
    return whole:sub(1, number * PAGE) .. bytes .. whole:sub((number + 1) * PAGE + 1)
  end
  local pages = #whole // PAGE

  for what, damage in pairs {
    ["is zeros"] = function(number) return with(number, "") end,
    ["ends in a sector of zeros"] = function(number) return with(number, page(number):sub(1, -513)) end,
    ["has its neighbour's bytes"] = function(number) return with(number, page((number + 1) % pages)) end,
    ["the file is cut short in"] = function(number) return whole:sub(1, number * PAGE + 100) end,
  } do
    it("whichever page " .. what, function()
      local right, noticed = select(2, assert(read_all(whole, lock))), 0
      for number = 0, pages - 1 do
        local ok, found, path = read_all(damage(number), lock)
        if ok then
          assert.are.same(right, found, "page " .. number)
        else
          assert.are.equal("unavailable", found.code, found.message)
          assert.matches("is damaged", found.message)
          assert.matches(path, found.message, 1, true)
          noticed = noticed + 1
        end
      end
      assert.is_true(noticed >= 10)
    end)
  end
end)
