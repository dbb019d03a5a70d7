-- Runs the Lua in the README and in docs/, and follows their links.
local lu = require "luaunit"
local catalog = require "vlakern.repl.catalog"
local examples = require "tests.support.examples"
local support = require "tests.support"

local tests = {}

local pages = {}
for page in support.output {"find", ".", "-path", "./README.md", "-o", "-path", "./docs/*.md"}:gmatch "%./([^\n]+)" do
   pages[#pages + 1] = page
   local found = catalog.examples(support.read(page))
   for i, example in ipairs(found) do example.name = ("%s, example %d"):format(page, i) end
   -- The reference repeats vk.help's examples.
   if page ~= "docs/api.md" then examples.add_tests(tests, page:gsub("%.md$", ""):gsub("%W", "_"), found, {}) end
end

function tests.test_links_lead_to_files()
   for _, page in ipairs(pages) do
      local prose = support.read(page):gsub("```.-```", ""):gsub("`[^`\n]*`", "")
      for target in prose:gmatch "%]%(([^)#:]+)[)#]" do
         local file <close> = io.open((page:match "^.*/" or "") .. target)
         lu.assertNotNil(file, ("%s links to %s"):format(page, target))
      end
   end
end

return tests
