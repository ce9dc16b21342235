local assert = require "luassert"

---The error that a call must raise.
return function(...)
  local ok, err = pcall(...)
  assert(not ok, "nothing was raised")
  return err
end
