local files = require "spec.support.files"
local lfs = require "lfs"
local server = require "spec.support.server"
local shell = require "spec.support.shell"
local testing = require "stemma.testing"

local BANK = "spec/fixtures/bank.lua"

describe("a backup #threads", function()
  it("of a busy server restores its state, waits, versions, tokens and keys, as of one moment", function()
    local bank <close> = server.start { path = BANK }
    local keyed, copy = { ["Idempotency-Key"] = "first" }, bank.folder.path .. "/my backups/lundi é"
    local token = bank:ask("POST /v1/token?role=read").token
    bank:ask("POST /v1/start/order:1")
    bank:ask("POST /v1/call/account:keyed/deposit", "7", keyed)
    bank:ask("POST /v1/call/account:large/keep", '"' .. ("x"):rep(8 << 20) .. '"')

    local calls <close> = bank:connect()
    local transfer = '{"to": "/account:to", "name": "deposit", "payload": 1}'
    assert.are.equal(1, calls:request("POST /v1/call/account:from/forward", transfer).value)
    calls:write(calls:format("POST /v1/call/account:from/forward", transfer):rep(300))
    assert.matches("bytes to " .. copy, bank:run { "backup", copy }.out, 1, true)
    for count = 2, 301 do assert.are.equal(count, calls:read().value) end
    assert.are.same({ "stemma.db" }, { shell.run({ "ls", copy }).out:match("^(.*)\n$") })

    local restored <close> = server.start { data = copy }
    local next_transfer = restored:ask("POST /v1/call/account:from/forward", transfer)
    assert.is_true(next_transfer >= 2 and next_transfer <= 302)
    assert.are.equal(next_transfer, restored:ask("GET /v1/query/account:to/balance"))
    assert.are.equal(8 << 20, #restored:client(token):query("/account:large", "kept"))
    assert.are.equal(7, restored:ask("POST /v1/call/account:keyed/deposit", "7", keyed))
    restored:ask("POST /v1/send/order:1/pay", "4")
    assert.are.equal(4, restored:ask("GET /v1/result/order:1").paid)
  end)

  it("goes where the command was typed, if its folder is relative", function()
    local bank <close> = server.start()
    local line = 'cd "$1" && STEMMA_URL=$2 STEMMA_TOKEN=$3 "$0" backup here'
    assert.are.equal(0, shell.run { "sh", "-c", line, shell.STEMMA, bank.folder.path, bank.url, bank.token }.status)
    assert.is_not_nil(lfs.attributes(bank.folder.path .. "/here/stemma.db"))
  end)

  it("overwrites no store, and its failure does the server no harm", function()
    local bank <close> = server.start { path = BANK }
    local function back_up(folder) return bank:request("POST /v1/backup?folder=" .. folder) end
    assert.are.equal(200, back_up(bank.folder.path .. "/copy").status)
    assert.are.equal("exists", back_up(bank.folder.path .. "/copy").code)
    assert.are.equal("exists", back_up(bank.data).code)
    assert.matches("Not a directory", back_up(bank.folder:write("file", "") .. "/copy").body)
    assert.are.equal(1, bank:ask("POST /v1/call/account:ada/deposit", "1"))
  end)

  it("can be taken of a store in memory", function()
    local folder <close> = files.scratch()
    local node <close> = testing.new()
    node:deploy(BANK)
    node:call("/account:ada", "deposit", 5)
    node:backup(folder.path)
    local restored <close> = testing.new { data = folder.path }
    assert.are.equal(5, restored:query("/account:ada", "balance"))
  end)
end)
