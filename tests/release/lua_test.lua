-- The Lua programs of the released manual and examples/, on today's code.
local lu = require "luaunit"
local vk = require "vlakern"
local catalog = require "vlakern.repl.catalog"
local examples = require "tests.support.examples"
local release = require "tests.support.release"
local support = require "tests.support"

local function add_page(tests, page)
   local found = catalog.examples(release.read(page))
   for i, example in ipairs(found) do example.name = ("the released %s, example %d"):format(page, i) end
   examples.add_tests(tests, page:gsub("%.md$", ""):gsub("%W", "_"), found, {separately = page == "docs/api.md"})
   return #found
end

local function add_program(tests, program)
   local name = program:match "(%w+)%.lua$"
   support.on_devices(tests, "examples_" .. name, function(device)
      local input, output = release.path("tests/data/examples/" .. name .. ".safetensors"), support.temporary "out.npy"
      support.output {support.lua, "scripts/repl.lua", release.path(program), input, output,
         env = {VLAKERN_DEVICE = device}}
      support.assert_close(vk.load(output, {device = "cpu"}), vk.load(input, {device = "cpu"}).expected)
   end)
end

return release.tests(function(tests)
   local count = add_page(tests, "README.md")
   for _, page in ipairs(release.find "docs/*.md") do count = count + add_page(tests, page) end
   for _, program in ipairs(release.find "examples/*.lua") do add_program(tests, program) end

   -- Today's reader of pages finds them, and must not come to miss some.
   function tests.test_every_example_was_found()
      lu.assertEquals(count, 268)
   end
end)
