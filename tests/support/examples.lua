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

local function flattened(value, numbers)
   if type(value) == "userdata" then value = value:totable() end
   if type(value) ~= "table" then numbers[#numbers + 1] = value end
   for _, part in ipairs(type(value) == "table" and value or {}) do flattened(part, numbers) end
   return numbers
end

-- The values that an example prints are the ones that its comment states, to the digits that it gives.
function examples.check_stated(stated, ...)
   local got, count = flattened({...}, {}), 0
   for word in stated:gmatch "[%w.+-]+" do
      count = count + 1
      local number, slack = tonumber(word), word:find "%." and 10.0 ^ -#word:match "%.(%d*)" or 1e-5
      local agrees = tostring(got[count]) == word or number and math.type(got[count])
         and math.abs(got[count] - number) <= slack
      if not agrees then error(("value %d is %s, but the comment says %s"):format(count, got[count], stated), 2) end
   end
   if count ~= #got then error(("%d values are printed, but the comment says %s"):format(#got, stated), 2) end
end

-- Turns each `print(...)  --> {1, 2}` into a check, where the comment holds only numbers and booleans.
local function checking(code)
   return (code:gsub("print(%b()) +%-%-> ([^\n]*)", function(arguments, stated)
      if stated:gsub("true", ""):gsub("false", ""):find "[^%d%s{}[%],.-]" then return nil end
      return ('require("tests.support.examples").check_stated(%q, %s'):format(stated, arguments:sub(2))
   end))
end

local function run(list, tags, separately, device)
   local source = {'vk = require "vlakern"\n'}
   for _, example in ipairs(list) do
      if tags[example.tag] then
         source[#source + 1] = separately and RUN_SEPARATELY:format(checking(example.code), "=" .. example.name)
            or ("io.stderr:write(%q);\n%s;"):format(example.name .. "\n", checking(example.code))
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
