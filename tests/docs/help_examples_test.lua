-- Runs each example that vk.help shows.
local lu = require "luaunit"
local catalog = require "vlakern.repl.catalog"
local examples = require "tests.support.examples"
local support = require "tests.support"

local tests = {}

local entries = catalog.read()

function tests.test_every_export_has_an_example()
   local missing = {}
   for name in pairs(catalog.exports()) do
      local entry = entries["vk." .. name]
      if entry and #entry.text == 0 then entry = entries[entry.name:match "^(.*)_$"] end
      missing[#missing + 1] = not (entry and catalog.has_example(entry)) and name or nil
   end
   table.sort(missing)
   lu.assertEquals(table.concat(missing, " "), "", "these have no doc comment with an example")
end

function tests.test_the_reference_is_up_to_date()
   local fresh = support.temporary "api.md"
   support.output {support.lua, "tools/write_api.lua", fresh}
   lu.assertTrue(support.read(fresh) == support.read "docs/api.md", "docs/api.md is stale: run ./run docs")
end

local all = {}
for _, entry in ipairs(entries) do
   for _, example in ipairs(catalog.examples(table.concat(entry.text, "\n"))) do
      example.name, all[#all + 1] = entry.name, example
   end
end
examples.add_tests(tests, "examples", all, {separately = true})

return tests
