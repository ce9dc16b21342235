-- The portal, in headless Chromium.
local browser = require "spec.support.browser"
local cluster = require "spec.support.cluster"
local files = require "spec.support.files"
local server = require "spec.support.server"
local stemma = require "stemma"
local web = require "spec.support.web"

local KEYS = browser.KEYS
local SOURCE = files.read("spec/fixtures/portal.lua")
local MENDED = files.edit(SOURCE, "address.region", '(address.region or "-")')

describe("the portal's files", function()
  it("need no token, and come under a policy that allows nothing inline or from elsewhere", function()
    local shop <close> = server.start()
    for url, kind in pairs { ["/"] = "text/html", ["/portal/main.js"] = "text/javascript" } do
      local response = shop:request("GET " .. url, nil, { Authorization = false })
      assert.are.equal(kind .. "; charset=utf-8", response.headers["content-type"])
      assert.matches("^default%-src 'none'; script%-src 'self'; ", response.headers["content-security-policy"])
      assert.is_nil(response.headers["content-security-policy"]:find("unsafe"))
    end
    for _, url in ipairs { "/portal/", "/portal/../table.c", "/portal/../../../bindings/host/lua/stemma/init.lua" } do
      assert.are.equal(404, shop:request("GET " .. url).status, url)
    end
  end)
end)

describe("the portal #slow", function()
  local page, shop, client

  local function go(place) page:visit(shop.url .. "/#/" .. place) end

  local function sign_in(token)
    page:type("[name=token]", token or shop.token)
    page:click("button", "Sign in")
  end

  local function enter(place, token)
    go(place)
    sign_in(token)
    page:sees("#bar nav")
  end

  local function texts(selector)
    return page:evaluate("return [...document.querySelectorAll(arguments[0])].map((one) => one.textContent)", selector)
  end

  local function confirm(action, answer)
    page:click(".heading button", action)
    page:click("dialog button", answer)
  end

  local function stall(path)
    client:start(path, { city = "Oslo" })
    server.eventually(function() return client:summary(path).instances.by_status.stalled end)
  end

  local function census(total)
    server.eventually(function() return client:summary().instances.total == total end)
  end

  lazy_setup(function() page = browser.open() end)
  lazy_teardown(function() local _ <close> = page end)

  before_each(function()
    shop = server.start { source = SOURCE }
    client = shop:client()
    page:screen(1280, 900, "light")
  end)

  after_each(function()
    local _ <close>, errors = shop, page:errors()
    page:evaluate("if (location.host) { sessionStorage.clear(); localStorage.clear(); }") -- A port may recur.
    page:visit("about:blank")
    client:close()
    assert.are.same({}, errors)
  end)

  it("shows an HTTP call with its tries, and a database that is down", function()
    local site <close> = web.start()
    shop.options.config = ("databases = { bank = %q }"):format("sqlite:" .. site.folder.path .. "/missing/bank.db")
    shop:restart()
    client = shop:client()
    client:deploy { ["out.lua"] = [[
      local stemma = require "stemma"
      local payer, saver = stemma.process("payer"), stemma.process("saver")
      function payer:run(url) self:http { url = url, retry = { backoff = "1h" } } end
      function saver:run() self:transact(function(tx) tx:exec("bank", "select 1") end) end ]] }
    client:start("/payer", site.url .. "/pay?do=503")
    client:start("/saver")
    enter("instance/payer")
    page:sees(".why", "the call GET " .. site.url .. "/pay, try 2")
    page:sees(".timeline li", "try 1: 503, again in 3600.0 s")
    go("instance/saver")
    page:sees(".why h2", 'database "bank": unable to open database file')
  end)

  it("leads from the overview to a stalled instance, upgrades it, and shows it complete", function()
    stall("/order:1")
    client:deploy { ["app.lua"] = MENDED }
    enter("")
    page:sees(".tile[data-tone=stalled]", "Stalled1")
    page:click("td a", "/order:1/label:1")
    page:sees(".why", "attempt to concatenate a nil value (field 'region')")
    page:sees(".line[data-tone=stalled]", "return address.city")

    page:click(".trail a", "order:1")
    page:sees(".why h2", "Waits on /order:1/label:1, which is stalled")
    page:sees(".line[data-tone=waiting]", "self:await(")
    page:sees(".timeline li", "Oslo")

    page:click(".why h2 a")
    page:sees("h1", "label:1stalled")
    page:click("button", "Upgrade to v2")
    page:sees("dialog", "This was a dry run")
    assert.are.equal("stalled", client:inspect("/order:1/label:1").status)
    page:click("dialog button", "Upgrade 1 instance")
    page:sees("h1", "label:1completed")
    page:sees(".value", '"Oslo, -"')
    page:click("#bar a", "Overview")
    page:sees("h1", "healthy")
  end)

  it("compares versions, says who would stay, and rolls back", function()
    stall("/order:1")
    local changed = files.edit(SOURCE, '"label:1"', '"label:2"')
    client:deploy { ["app.lua"] = "-- New.\n" .. files.edit(changed, "  self:count(text)\n", "") }
    enter("versions")
    page:click("td a", "order")
    page:sees(".file", "app.lua+2−2")
    local line = 'function order:run(address) return { label = self:await(self:spawn("label:%d", address)) } end'
    assert.are.same({ "-- New.", line:format(2) }, texts(".line[data-tone=added] code"))
    assert.are.same({ line:format(1), "  self:count(text)" }, texts(".line[data-tone=removed] code"))

    page:click("button", "Upgrade to v2")
    page:sees("dialog", "Would move0Would stay1/order:1")
    page:sees("dialog .reason", "app.lua:12")
    assert.are.same({ "Close" }, texts("dialog button"))
    page:press(KEYS.escape)
    page:click("button", "Make current")
    page:click("dialog button", "Make v1 current")
    page:sees("tr", "v1current")
    assert.is_true(client:versions("order")[1].current)
  end)

  it("asks before it acts on a subtree, and gives the size", function()
    for _, top in ipairs { "/box:a", "/box:b" } do client:call(client:call(top, "open", "x"), "open", "y") end
    census(6)
    enter("instance/box:a")
    page:click("button", "Terminate")
    page:sees("dialog button", "Terminate 3 instances")
    page:press(KEYS.enter) -- The keyboard starts on the button that does nothing.
    page:misses("dialog")
    for _, case in ipairs { { "Suspend", "suspended" }, { "Resume", "running" }, { "Cancel", "cancelled" } } do
      confirm(case[1], case[1] .. " 3 instances")
      page:sees("h1 .badge", case[2])
      server.eventually(function() return client:inspect("/box:a/box:x/box:y").status == case[2] end)
    end
    go("instance/box:b/box:x")
    page:sees("h1", "box:x")
    confirm("Terminate", "Terminate 2 instances")
    page:sees("h1 .badge", "terminated")
    assert.are.equal("running", client:inspect("/box:b").status)
  end)

  it("starts and calls with every digit kept, charts it, and delivers a fault again", function()
    enter("send")
    page:type("[name=path]", "/box:a")
    page:click("form button", "Start")
    page:sees("[role=status] a", "/box:a")
    client:send("/box:a", "ring", "nobody")

    page:click(".tabs a", "Call")
    page:type("[name=name]", "keep")
    page:type("[name=payload]", "{oops")
    page:click("form button", "Call")
    page:sees(".error", "bad_value")
    page:type("[name=payload]", "[9007199254740993, -9223372036854775808, 1.0, 0.1]")
    page:click("form button", "Call")
    page:sees(".value")
    assert.are.same({ "9007199254740993", "-9223372036854775808", "1.0", "0.1" }, texts(".value .number"))
    assert.are.equal(9007199254740993, client:query("/box:a", "kept")[1])

    page:click("#bar a", "Faults")
    page:click("td button", "Redeliver")
    page:sees(".empty", "No faults")
    assert.is_true(client:inspect("/box:a").state.rung)
    page:click("#bar a", "Overview")
    page:await("a line for each figure", function() return #texts(".chart g:has(path)") == 7 end)
  end)

  it("shows markup as text, wherever it comes from, and fits a narrow screen", function()
    local markup = [[<img src=x onerror="window.hit=1"><b>bold</b> & 100% é?#']]
    local path = "/" .. stemma.path("box", markup)
    client:send(path, "ring", markup)
    client:call(path, "tell", markup)
    client:call(path, "keep", { [markup] = markup })
    client:start("/bomb", markup)
    client:deploy { ["app.lua"] = SOURCE .. "-- " .. markup }
    page:screen(360, 700, "dark")
    local function check(...)
      for _, selector in ipairs { ... } do page:sees(selector, markup) end
      assert.are.same({}, texts("main img, main b"))
      assert.is_nil(page:evaluate("return window.hit"))
      assert.is_true(page:evaluate("return document.body.scrollWidth <= document.body.clientWidth"))
    end

    enter("")
    check(".tally h3", ".tally span", ".facts dt", "td .text")
    go("faults")
    check("td .bad", "td .text", "td .string")
    go("instance/bomb")
    check(".why .error")
    go("versions/box")
    check(".line code")
    go("search")
    page:type("[name=contains]", "<B>bold</b> & 100%" .. KEYS.enter)
    page:misses("td a", "/bomb")
    page:click("td a", path)
    page:command("POST", "/refresh") -- The address alone leads back here.
    page:sees("h1", path:sub(2))
    check(".value .key", ".value .string", ".timeline .error", "td .text")
    page:click("button", "Cancel")
    page:sees("dialog h2", path)
    check()
    go("tree")
    page:sees(".row a", path:sub(2))
    check()
  end)

  it("works by keyboard, and keeps the theme that was chosen", function()
    client:call("/box:a", "open", "x")
    client:call("/box:b", "open", "y")
    census(4)
    go("tree")
    page:sees("[name=token]:focus")
    page:press(shop.token .. KEYS.enter)
    page:sees(".row", "box:b")
    page:press(KEYS.tab:rep(2) .. KEYS.down .. KEYS.right)
    page:sees(".row a", "box:y")
    page:press(KEYS.down .. KEYS.enter)
    page:sees("h1", "box:y")
    page:press("/")
    page:sees("[name=contains]:focus")
    page:press("x:x" .. KEYS.enter)
    page:misses("td a", "box:b")
    page:sees("td a", "/box:a/box:x")

    local function background() return page:evaluate("return getComputedStyle(document.body).backgroundColor") end
    local light = background()
    page:screen(1280, 900, "dark")
    assert.are_not.equal(light, background())
    page:click("button.theme")
    page:command("POST", "/refresh")
    page:sees("h1", "Search")
    assert.are.equal(light, background())
  end)

  describe("with much to show", function()
    local function assert_light()
      assert.is_true(page:evaluate("return document.querySelectorAll('*').length") < 4000)
    end

    it("builds only what is opened of a 10 MiB state", function()
      client:start("/hoard")
      assert.is_true(#shop:request("GET /v1/inspect/hoard").body > 10 << 20)
      enter("instance/hoard")
      page:sees(".value .number", "9007199254740993")
      page:click("summary", "rows100,000 items")
      page:click("button", "Show more (99,900 entries left)")
      page:sees("summary", "price: 200.0")
      page:click("button", "Show more (2,096,752 characters left)")
      assert_light()
    end)

    it("pages through 100,000 children, and finds one", function()
      client:start("/herd")
      census(100001)
      enter("tree")
      page:sees(".row", "100,000 below")
      page:click(".twisty")
      page:click("button", "Next")
      page:sees(".paging", "26–50")
      assert_light()
      page:click(".row a", "herd")
      page:click("button", "Terminate")
      page:sees("dialog button", "Terminate 100,001 instances")
      assert_light()
      go("search?contains=x:99999")
      page:sees("td a")
      assert.are.same({ "/herd/box:99999" }, texts("td a"))
    end)
  end)

  it("offers a read-only token nothing that changes anything, and lets go of a revoked one", function()
    stall("/order:1")
    client:send("/box:a", "ring", "nobody")
    client:deploy { ["app.lua"] = MENDED }
    local reader = client:token { role = "read" }
    go("instance/order:1")
    sign_in("not-the-token")
    page:sees("[role=alert]", "the token is wrong")
    sign_in(reader.token)
    page:sees(".why")
    assert.are.same({ "Query" }, texts(".heading button, .heading .button"))
    for place, landmark in pairs { faults = "td .bad", ["versions/order"] = ".file" } do
      go(place)
      page:sees(landmark)
      assert.are.same({}, texts(".heading button, .card button"))
    end
    go("send?operation=start")
    page:sees("h1", "Query")
    assert.are.same({ "Query" }, texts(".tabs a"))
    client:token("revoke", reader.id)
    page:click("#bar a", "Tree")
    page:sees("[role=alert]", "no longer valid")
  end)

  it("shows a token with a prefix its own subtree alone, and lets it act there", function()
    stall("/order:mine")
    stall("/order:theirs")
    client:deploy { ["app.lua"] = MENDED }
    enter("", client:token({ role = "admin", path = "/order:mine" }).token)
    page:sees(".tile", "Live instances2")
    assert.are.same({}, page:all("#bar a", "Versions"))
    for _, place in ipairs { "", "tree", "search", "logs", "instance/order:mine" } do
      page:visit("about:blank")
      go(place)
      page:sees("main a", "label:1")
      assert.are.same({}, page:all("main", "theirs"), place)
      assert.are.same({}, page:all(".error", "refused"), place)
    end
    go("instance/order:theirs")
    page:sees(".error", "this token is only for /order:mine")
    go("instance/order:mine/label:1")
    page:sees(".empty", "Source is shown only")
    confirm("Upgrade", "Upgrade 1 instance")
    page:sees("h1 .badge", "completed")
    assert.are.equal("stalled", client:inspect("/order:theirs/label:1").status)
  end)

  it("shows queues with their rates, and sends dead letters back", function()
    client:start("/queue:jobs", { max_attempts = 1 })
    client:start("/topic:prices/queue:audit")
    client:send("/queue:jobs", "<b>resize</b>", { width = 8 })
    client:nack(client:take("/queue:jobs")[1].receipt)
    enter("queues")
    page:sees("tr", "/topic:prices/queue:audit")
    page:sees("tr", "/queue:jobs00–0001")
    page:screen(360, 700, "light")
    assert.is_true(page:evaluate(
      "return [...document.querySelectorAll('#bar nav, .scroll')].every((one) => one.scrollWidth <= one.clientWidth)"))
    page:click(".error a", "/queue:dead")
    page:sees("td", "<b>resize</b>")
    page:click("button", "Redeliver all")
    page:click("dialog button", "Redeliver 1 message")
    page:sees(".empty", "No message waits.")
    assert.are.equal(1, client:inspect("/queue:jobs").state.depth)
  end)

  it("lists the nodes, says which figures are of one, and lets only an admin drain #cluster", function()
    enter("nodes")
    page:sees("tr", "256")
    assert.are.same({}, page:all("button", "Drain"))
    local nodes <close> = cluster.start(2)
    page:visit(nodes[1].url .. "/#/")
    sign_in(nodes[1]:ask("POST /v1/token?role=read").token)
    page:sees(".heading", "This node, node1, started")
    page:sees(".scope", "The charts are of node1 alone.")
    page:click(".scope a", "all nodes")
    page:sees("tr", "node1 this node")
    assert.are.same({ "128", "128" }, texts("td.figure"))
    assert.are.same({}, page:all("button", "Drain"))
    page:click("button", "Sign out")
    sign_in(nodes[1].token)
    page:click("tbody tr:last-child button", "Drain")
    page:sees("dialog h2", "Drain node2")
    page:click("dialog button", "Hand over 128 partitions")
    page:sees("tbody tr:last-child", "drained")
    page:sees("tbody tr:first-child", "256")
    assert.are.same({}, page:all("button", "Drain"))
  end)

  it("has a page for a built-in instance, and acts on it there", function()
    local transaction = client:begin()
    client:send("/queue:jobs", "resize")
    enter("instance/_transaction:" .. transaction)
    page:sees(".empty", "It is built in.")
    go("instance/queue:jobs")
    page:sees(".why", "no consumer")
    assert.are.same({}, page:all("button", "Upgrade"))
    confirm("Suspend", "Suspend 1 instance")
    page:sees(".heading", "suspended")
    page:click(".heading a", "Messages")
    page:sees("td", "resize")
  end)

  it("says so while the server is away, and keeps what it showed", function()
    client:start("/box:a")
    enter("tree")
    page:sees(".row", "box:a")
    assert.are.equal(0, shop:stop())
    page:sees("#offline")
    page:sees(".row", "box:a")
  end)
end)
