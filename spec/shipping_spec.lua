-- Each way of getting Stemma, tried in a folder of its own with nothing of this checkout on any path.
local files = require "spec.support.files"
local lfs = require "lfs"
local shell = require "spec.support.shell"
local stemma = require "stemma"

local CHECKOUT, BUILD = lfs.currentdir(), shell.STEMMA:match("(.*)/")
local ORDERS = [[ main '{"orders": 2}' --virtual-time]]

-- Gives the output of a script, which must succeed.
local function sh(folder, script)
  local job <close> = shell.start {
    "timeout", "600", "env", "-i", "-C", folder.path, "PATH=" .. os.getenv("PATH"), "HOME=" .. folder.path,
    "CHECKOUT=" .. CHECKOUT, "BUILD=" .. BUILD, "SANITIZE=" .. (os.getenv("STEMMA_SANITIZE") or ""),
    "bash", "-ec", script,
  }
  local status, output = job:wait()
  assert.are.equal(0, status, output)
  return output
end

local function assert_delivered(output)
  assert.are.same({ delivered = { van = 2 }, failed = {} }, stemma.json.decode(output:match("([^\n]*)\n$")))
end

describe("the Debian package #slow", function()
  local folder
  lazy_setup(function()
    folder = files.scratch()
    sh(folder, [[
      package=$(STEMMA_BUILD=$BUILD STEMMA_SANITIZE=$SANITIZE "$CHECKOUT/scripts/package" --as-built .)
      dpkg-deb --raw-extract "$package" root]])
  end)
  lazy_teardown(function() local _ <close> = folder end)

  it("runs the orders", function()
    assert_delivered(sh(folder, "root/usr/bin/stemma run root/usr/share/doc/stemma/examples/orders" .. ORDERS))
  end)

  it("makes a project whose spec passes on the package's own modules", function()
    assert.matches("2 successes / 0 failures", sh(folder, "root/usr/bin/stemma new shop; cd shop; busted"))
    assert.is_nil(files.read(folder.path .. "/shop/.busted"):find(CHECKOUT, 1, true))
  end)

  it("puts the modules where lua5.4 looks", function()
    sh(folder, [[lua5.4 -e '
      package.path, package.cpath = package.path:gsub("/usr/", "root/usr/"), package.cpath:gsub("/usr/", "root/usr/")
      assert(require("stemma.client").connect and require("stemma.testing").new():now())']])
  end)

  it("has all that the docs list", function()
    local listed = 0
    for cell in files.read("docs/installing.md"):match("Under the prefix.-\n\n"):gmatch("\n| (.-) |") do
      for name in cell:gmatch("`(.-)`") do
        assert.is_not_nil(lfs.attributes(folder.path .. "/root/usr/" .. name), name)
        listed = listed + 1
      end
    end
    assert.is_true(listed >= 12)
  end)

  it("depends on the package of each library that it loads, and looks for none in the build", function()
    local depends = files.read(folder.path .. "/root/DEBIAN/control"):match("Depends:([^\n]*)") .. ","
    local dynamic = sh(folder, "objdump -p root/usr/bin/stemma $(find root -name '*.so')")
    assert.matches("NEEDED +libsqlite3", dynamic)
    assert.is_nil(dynamic:find("RUNPATH") or dynamic:find("RPATH"))
    local seen = {}
    for library in dynamic:gmatch("NEEDED +(%S+)") do
      local owner = seen[library] or sh(folder, "dpkg-query -S '*-gnu/" .. library .. "'"):match("^[^:]+")
      assert.is_truthy(depends:find(" " .. owner .. " ", 1, true), library)
      seen[library] = owner
    end
  end)

  it("has a library that exports what its header declares, and no more", function()
    local declared, exported = {}, {}
    for name in files.read("runtime/include/stemma.h"):gmatch("(stemma_[%w_]+)%(") do declared[name] = true end
    for name in sh(folder, "nm -D --defined-only root/usr/lib/libstemma.so"):gmatch(" [B-Z] ([%w_]+)") do
      exported[name] = true
    end
    assert.are.same(declared, exported)
  end)

  it("has a man page with every command, and completion", function()
    local page = sh(folder, "zcat root/usr/share/man/man1/stemma.1.gz")
    for _, name in ipairs { "new", "serve", "call", "backup" } do
      assert.matches(".SS " .. name .. "\n.nf\nusage: stemma " .. name, page, 1, true)
    end
    assert.are.equal("rollback\n", sh(folder, [[
      source root/usr/share/bash-completion/completions/stemma
      COMP_LINE="stemma roll" COMP_POINT=11 _stemma root/usr/bin/stemma
      echo "${COMPREPLY[@]}"]]))
  end)

  it("has a service whose command serves, and stops cleanly", function()
    local command = files.read(folder.path .. "/root/usr/lib/systemd/system/stemma.service"):match("ExecStart=([^\n]*)")
    assert.matches('"process":"order"', sh(folder, ([[
      PATH=$PWD/root/usr/bin:$PATH STEMMA_OPTIONS="--listen 127.0.0.1:0"
      coproc server { exec %s 2>&1; }
      pid=$! && trap 'kill $pid; wait $pid' EXIT
      url=$(grep -m 1 -o 'http://[0-9.:]*' <&"${server[0]}")
      stemma deploy shop --json --url "$url" --data state]]):format(command:gsub("/var/lib/stemma", "state"))))
  end)

  it("has a service that outlasts an outage and a SIGHUP, and takes no backup that would vanish", function()
    local unit = files.read(folder.path .. "/root/usr/lib/systemd/system/stemma.service")
    assert.matches("\nStartLimitIntervalSec=0\n.*%[Service%]", unit)
    assert.matches("\nRestartForceExitStatus=SIGHUP\n", unit)
    assert.matches("\nInaccessiblePaths=/tmp /var/tmp ", unit)
  end)
end)

describe("the rock #slow", function()
  it("gives the client and the test kit", function()
    local folder <close> = files.scratch()
    assert.matches("\ntea\n$", sh(folder, [[
      rocks=(luarocks --lua-version 5.4 --tree "$PWD/rocks")
      STEMMA_BUILD=$BUILD env -C "$CHECKOUT" "${rocks[@]}" make scripts/install/stemma-dev-1.rockspec
      eval "$("${rocks[@]}" path)"
      lua5.4 -e '
        assert(require("stemma.client").connect and require("stemma").json)
        local node <close> = require("stemma.testing").new()
        node:deploy { ["a.lua"] = "require(\"stemma\").process(\"echo\").run = function(_, it) return it end" }
        print(node:start("echo", "tea", { wait = true }))']]))
  end)
end)

describe("a clone from a local git URL #slow", function()
  it("builds and runs the orders, in a folder with a space in its name", function()
    local folder <close> = files.scratch()
    assert_delivered(sh(folder, [[
      git init --quiet --bare origin.git
      git=(git --git-dir "$PWD/origin.git" --work-tree "$CHECKOUT" -c user.name=spec -c user.email=spec@example.com)
      "${git[@]}" add --all
      "${git[@]}" commit --quiet --message "What is here"
      git clone --quiet "file://$PWD/origin.git" "my clone"
      # Without optimisation, it builds in a fraction of the time.
      cmake -S "my clone" -B "my clone/build" -G Ninja -DCMAKE_BUILD_TYPE=None >/dev/null
      "my clone/scripts/run" examples/orders]] .. ORDERS))
  end)
end)

describe("a host's locale #slow", function()
  it("changes nothing that a script sees or a client gets", function()
    local folder <close> = files.scratch()
    local source = folder:write("comma", 'LC_NUMERIC\ndecimal_point ","\nEND LC_NUMERIC\n')
    shell.run { "localedef", "--force", "-i", source, folder.path .. "/de" }
    local done = shell.run { "env", "LOCPATH=" .. folder.path, "lua5.4", "-e", [[
      assert(os.setlocale("de", "numeric") and tostring(1.5) == "1,5")
      local stemma = require "stemma"
      local node <close> = require("stemma.testing").new()
      node:deploy { ["a.lua"] = 'require("stemma").process("a").run = function() return { 1.5 .. "", 2.5 } end' }
      print(stemma.json.encode(node:start("a", nil, { wait = true })), stemma.json.decode("0.25") * 4 == 1)
    ]] }
    assert.are.equal('["1.5",2.5]\ttrue\n', done.out, done.err)
  end)
end)
