return {
  provider = "https://pay.example",
  post_office = "https://mail.example",
  cents = { basic = 1000, pro = 3000 }, -- A month, by plan.
  trial = { days = 14 },
  retries = { "1d", "3d", "5d" }, -- The pauses after each charge that is declined.
}
