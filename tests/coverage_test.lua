local lu = require "luaunit"
local catalog = require "vlakern.repl.catalog"
local support = require "tests.support"

local tests = {}

function tests.test_every_export_has_a_record()
   local recorded, missing = {}, {}
   for file in support.output {"find", "tests/ops", "-name", "*.lua"}:gmatch "[^\n]+" do
      for name in pairs(dofile(file)) do recorded[name] = true end
   end
   for name in pairs(catalog.exports()) do missing[#missing + 1] = not recorded[name] and name or nil end
   table.sort(missing)
   lu.assertEquals(table.concat(missing, " "), "", "these have no record in tests/ops/")
end

return tests
