---The code of the error that a call raises, or "nothing".
return function(...)
  local ok, err = pcall(...)
  return ok and "nothing" or err.code
end
