-- Sends what is on /queue:mail. The queue retries a letter that fails, and in the end keeps it in /queue:dead.
local stemma = require "stemma"
local settings = require "settings"

local mailer = stemma.process("mailer")

function mailer:run()
  self:subscribe("/queue:mail", { prefetch = 10 })
  self:wait(function() return false end)
end

function mailer.on:letter(letter)
  -- Each delivery makes a new call, so the key must come from the letter.
  self:http { url = settings.post_office .. "/letters", json = letter, headers = { ["Idempotency-Key"] = letter.id } }
end
