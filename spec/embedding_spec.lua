local files = require "spec.support.files"
local program = require "spec.support.program"
local shell = require "spec.support.shell"
local stemma = require "stemma"

describe("a C host #threads", function()
  it("calls from many threads, serves a process, and gets over a full disk", function()
    local folder <close> = files.scratch()
    local build, sanitize = shell.STEMMA:match("(.*)/"), os.getenv("STEMMA_SANITIZE") or ""
    folder:write("bank.lua", files.read("spec/fixtures/bank.lua"))
    local built = shell.run {
      "cc", "-pthread", "-Iruntime/include", "spec/fixtures/embedder.c", "-L" .. build, "-lstemma",
      "-Wl,-rpath," .. build, "-o", folder.path .. "/host", sanitize ~= "" and "-fsanitize=" .. sanitize or nil,
    }
    assert.are.equal(0, built.status, built.err)
    local done, seen = shell.run { "env", "-C", folder.path, "./host" }, {}
    assert.are.equal(0, done.status, done.out .. done.err)
    for line in done.out:gmatch("(.-)\n") do
      local value = stemma.json.decode(line)
      seen[#seen + 1] = type(value) == "table" and value.code or value
    end
    local version = program.run { "--version" }.out:match("[%d.]+")
    assert.are.same({ "bad_value", "bad_value", "served", 76, "unavailable", "unavailable", 77, version }, seen)
  end)
end)
