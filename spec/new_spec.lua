local files = require "spec.support.files"
local program = require "spec.support.program"
local shell = require "spec.support.shell"
local stemma = require "stemma"

describe("stemma new", function()
  it("makes a project that runs, passes its spec with plain busted, and has the types", function()
    local folder <close> = files.scratch()
    local project = folder.path .. "/Zoë's \"first\" shop"
    local made = program.run { "new", project }
    assert.are.equal(0, made.status, made.err)
    local done = shell.run {
      "env", "-u", "LUA_PATH", "-u", "LUA_CPATH", "PATH=" .. shell.STEMMA:match("(.*)/") .. ":" .. os.getenv("PATH"),
      "sh", "-ec", made.out:match("\n\n(.*)"),
    }
    assert.are.equal(0, done.status, done.out .. done.err)
    assert.matches('^{"item":"tea","receipt":"r1"}\n.*2 successes / 0 failures / 0 errors', done.out)
    local library = stemma.json.decode(files.read(project .. "/.luarc.json"))["workspace.library"][1]
    for _, name in ipairs(files.list("bindings/host/types", ".lua")) do
      assert.are.equal(files.read("bindings/host/types/" .. name), files.read(project .. "/" .. library .. "/" .. name))
    end
  end)

  it("takes an empty folder, and leaves any other alone", function()
    local folder <close> = files.scratch()
    assert.are.equal(0, program.run { "new", folder.path }.status)
    local mine = folder:write("main.lua", "-- Mine.")
    for _, name in ipairs { folder.path, mine } do
      local done = program.run { "new", name }
      assert.are.equal(1, done.status)
      assert.matches("exists", done.err)
    end
    assert.matches("cannot make", program.run { "new", mine .. "/below" }.err)
    assert.are.equal("-- Mine.", files.read(mine))
    assert.are.same({ 2, 2 }, { program.run { "new" }.status, program.run { "new", "" }.status })
  end)
end)
