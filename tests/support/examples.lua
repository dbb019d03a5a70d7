-- Tests that run examples from the docs, in a process of their own and an empty folder. See docs/testing.md.
local lu = require "luaunit"
local support = require "tests.support"

local examples = {}

local RUN_SEPARATELY = [[
xpcall(function()
   assert(load(%q, %q, "t", setmetatable({}, {__index = _G})))()
   vk.synchronize()
end, function(message) failed = io.stderr:write(message, "\n") end)
]]

local function run(list, tags, separately, device)
   local source = {'vk = require "vlakern"\n'}
   for _, example in ipairs(list) do
      if tags[example.tag] then
         source[#source + 1] = separately and RUN_SEPARATELY:format(example.code, "=" .. example.name)
            or ("io.stderr:write(%q);\n%s;"):format(example.name .. "\n", example.code)
      end
   end
   local result = support.script(table.concat(source) .. (separately and "os.exit(not failed, true)" or ""),
      {cwd = support.temporary_folder(), env = {VLAKERN_DEVICE = device}})
   if result.status ~= 0 then error(("status %d: %s"):format(result.status, result.stderr), 0) end
end

-- `list` holds {name, code, tag}. Unless they run `separately`, the examples are one chunk.
function examples.add_tests(tests, name, list, settings)
   local tagged = {}
   for _, example in ipairs(list) do
      assert(({[""] = true, cuda = true, fragment = true})[example.tag], example.name .. " has an unknown tag")
      tagged[example.tag] = true
   end
   if tagged[""] then
      tests["test_" .. name .. "_cpu"] = function() run(list, {[""] = true}, settings.separately, "cpu") end
   end
   if tagged[""] or tagged.cuda then
      tests["test_" .. name .. "_cuda"] = function()
         support.need_gpu()
         run(list, {[""] = true, cuda = true}, settings.separately, "cuda")
      end
   end
   if tagged.cuda or tagged.fragment then
      tests["test_" .. name .. "_compiles"] = function()
         for _, example in ipairs(list) do lu.assertNil((select(2, load(example.code, "=" .. example.name)))) end
      end
   end
end

return examples
