-- Throws wrong arguments of every kind at a function. Each call must give an answer or vlakern's own error.
local vk = require "vlakern"
local internal = require "vlakern.internal"
local record = require "tests.support.record"
local support = require "tests.support"

local abuse = {}

local RANDOM_CALLS, MEMORY_ALLOWED = 150, 4 << 20

local PLAIN_VALUES = {"nil", "true", "0", "1", "-1", "2", "9", "2.5", "1 << 31", "1 << 40", "math.maxinteger",
   "math.mininteger", "0/0", "1/0", "''", "'%s%d'", "'a\\0b'", "'float16'", "{}", "{0}", "{-2}", "{2, 3}", "{1, 1}",
   "{1 << 40, 1 << 40}", "{1, 1, 1, 1, 1, 1, 1, 1, 1}", "{{1}, {2, 3}}", "{'x'}", "{unknown = 1}", "{[true] = 1}",
   "{dtype = 7}", "{device = 'moon'}", "function() end", "coroutine.create(print)", "io.stdin"}
local TENSORS = {{{}, "float32"}, {{0}, "float32"}, {{3, 0}, "float32"}, {{2, 3}, "float32"}, {{3, 3}, "float64"},
   {{4}, "bfloat16"}, {{3}, "int64"}, {{2, 3}, "bool"}, {{1, 1, 1, 1, 1, 1, 1, 2}, "uint8"}}

local devices = vk.devices()
local missing_path = support.temporary "missing/file.safetensors"

-- A list of {name, value}.
local function wrong_values(device)
   local function ones(shape, dtype, on)
      return vk.ones(shape, {dtype = dtype, device = on or device})
   end
   local freed, cycle = ones {2, 3}, {}
   freed:free()
   cycle[1] = cycle
   local wrong = {
      {"a missing path", missing_path}, {"a cycle", cycle}, {"a freed tensor", freed}, {"{a freed tensor}", {freed}},
      {"{two tensors}", {ones {2}, ones {3, 1}}}, {"a CPU tensor", ones({2, 3}, "float32", "cpu")},
      {"a broadcast tensor", ones {1, 3}:expand {4, 3}}, {"a tensor of large indices", ones({3}, "int64") * (1 << 40)},
   }
   for _, source in ipairs(PLAIN_VALUES) do wrong[#wrong + 1] = {source, load("return " .. source)()} end
   for _, kind in ipairs(TENSORS) do
      wrong[#wrong + 1] = {("%s[%s]"):format(kind[2], table.concat(kind[1], ", ")), ones(kind[1], kind[2])}
   end
   return wrong
end

-- New tables and handles over the same storage, since a call may free or change what it is given.
local function disposable(value, copies)
   if vk.is_tensor(value) then return internal.freed_by(value) and value or value:to(value:device()) end
   if type(value) ~= "table" or getmetatable(value) then return value end
   if not copies[value] then
      copies[value] = {}
      for key, member in pairs(value) do copies[value][key] = disposable(member, copies) end
   end
   return copies[value]
end

local function limit_memory(allowed)
   for _, device in ipairs(devices) do
      vk.memory.limit(allowed and vk.memory.stats {device = device}.live + allowed, {device = device})
   end
end

local function try(name, fn, arguments, description)
   limit_memory(MEMORY_ALLOWED)
   local succeeded, message = pcall(fn, record.unpack(arguments))
   limit_memory(nil)
   -- A kernel reports a bad index at the next wait, which must not be another call's.
   pcall(vk.synchronize)
   if not succeeded and not tostring(message):find "vlakern%.[%w_.]+: " then
      error(("%s(%s) raised an error that is not vlakern's: %s"):format(name, description, message), 0)
   end
end

-- Each of the `good` arguments is replaced in turn, and each key of their options; then come random lists.
function abuse.run(name, fn, good, device)
   local wrong, count, places = wrong_values(device), select("#", record.unpack(good)), {}
   for position = 1, count + 1 do places[position] = {position} end
   for key in pairs(type(good[count]) == "table" and not getmetatable(good[count]) and good[count] or {}) do
      places[#places + 1] = {count, key}
   end
   for _, place in ipairs(places) do
      for _, chosen in ipairs(wrong) do
         vk.scope(function()
            local arguments, value = disposable(good, {}), disposable(chosen[2], {})
            if place[2] then arguments[place[1]][place[2]] = value else arguments[place[1]] = value end
            try(name, fn, arguments, ("good arguments, but %s at %s"):format(chosen[1], table.concat(place, ".")))
         end)
      end
   end
   math.randomseed(#name, name:byte(-1))
   for _ = 1, RANDOM_CALLS do
      local arguments, names = {}, {}
      for position = 1, math.random(0, 4) do
         names[position], arguments[position] = table.unpack(wrong[math.random(#wrong)], 1, 2)
      end
      vk.scope(function() try(name, fn, disposable(arguments, {}), table.concat(names, ", ")) end)
   end
   support.assert_equal(vk.tensor({1, 2}, {device = device}):sum(), 3, "an op after the wrong calls")
end

return abuse
