-- Throws wrong arguments of every kind at a function. Each call must give an answer or vlakern's own error.
local vk = require "vlakern"
local record = require "tests.support.record"
local support = require "tests.support"

local abuse = {}

local RANDOM_CALLS, MEMORY_ALLOWED = 150, 4 << 20

-- Makers, since a call may free or change its argument. Each has a name for the report.
local function wrong_values(device, missing_path)
   local function ones(shape, dtype, on)
      return vk.tensor(1, {dtype = dtype, device = on or device}):expand(shape):clone()
   end
   local function freed()
      local t = ones {2, 3}
      t:free()
      return t
   end
   local function cycle()
      local loop = {}
      loop[1] = loop
      return loop
   end
   local makers = {
      {"nil", function() end}, {"a function", function() return function() end end},
      {"a coroutine", function() return coroutine.create(print) end}, {"a file", function() return io.stdin end},
      {"a missing path", function() return missing_path end}, {"a cycle", cycle}, {"a freed tensor", freed},
      {"{a freed tensor}", function() return {freed()} end},
      {"{two tensors}", function() return {ones {2}, ones {3, 1}} end},
      {"a CPU tensor", function() return ones({2, 3}, "float32", "cpu") end},
      {"a broadcast tensor", function() return ones {1, 3}:expand {4, 3} end},
      {"a tensor of large indices", function() return ones({3}, "int64") * (1 << 40) end},
   }
   for _, source in ipairs {"true", "0", "1", "-1", "2", "9", "2.5", "1 << 31", "1 << 40", "math.maxinteger",
      "math.mininteger", "0/0", "1/0", "''", "'%s%d'", "'a\\0b'", "'float16'", "{}", "{0}", "{-2}", "{2, 3}",
      "{1, 1}", "{1 << 40, 1 << 40}", "{1, 1, 1, 1, 1, 1, 1, 1, 1}", "{{1}, {2, 3}}", "{'x'}", "{unknown = 1}",
      "{[true] = 1}", "{dtype = 7}", "{device = 'moon'}"} do
      makers[#makers + 1] = {source, load("return " .. source)}
   end
   for _, kind in ipairs {{{}, "float32"}, {{0}, "float32"}, {{3, 0}, "float32"}, {{2, 3}, "float32"},
      {{3, 3}, "float64"}, {{4}, "bfloat16"}, {{3}, "int64"}, {{2, 3}, "bool"}, {{1, 1, 1, 1, 1, 1, 1, 2}, "uint8"}} do
      makers[#makers + 1] = {("%s[%s]"):format(kind[2], table.concat(kind[1], ", ")),
         function() return ones(kind[1], kind[2]) end}
   end
   return makers
end

local function limit_memory(allowed)
   for _, device in ipairs(vk.devices()) do
      vk.memory.limit(allowed and vk.memory.stats {device = device}.live + allowed, {device = device})
   end
end

local function try(name, fn, make_arguments, description)
   vk.scope(function()
      local arguments = make_arguments()
      limit_memory(MEMORY_ALLOWED)
      local succeeded, message = pcall(fn, record.unpack(arguments))
      limit_memory(nil)
      -- A kernel reports a bad index at the next wait, which must not be another call's.
      pcall(vk.synchronize)
      if not succeeded and not tostring(message):find "vlakern%.[%w_.]+: " then
         error(("%s(%s) raised an error that is not vlakern's: %s"):format(name, description, message), 0)
      end
   end)
end

-- `valid()` makes a list of good arguments, of which each in turn is replaced, and each key of its options.
function abuse.run(name, fn, valid, device)
   local makers = wrong_values(device, support.temporary "missing/file.safetensors")
   local good = vk.scope(valid)
   local count = select("#", record.unpack(good))
   local places = {}
   for position = 1, count + 1 do places[position] = {position} end
   for key in pairs(type(good[count]) == "table" and not getmetatable(good[count]) and good[count] or {}) do
      places[#places + 1] = {count, key}
   end
   for _, place in ipairs(places) do
      for _, maker in ipairs(makers) do
         try(name, fn, function()
            local arguments = valid()
            if place[2] then arguments[place[1]][place[2]] = maker[2]() else arguments[place[1]] = maker[2]() end
            return arguments
         end, ("good arguments, but %s as argument %s"):format(maker[1], table.concat(place, ".")))
      end
   end
   math.randomseed(#name, name:byte(-1))
   for _ = 1, RANDOM_CALLS do
      local chosen, names = {}, {}
      for position = 1, math.random(0, 4) do
         chosen[position] = makers[math.random(#makers)]
         names[position] = chosen[position][1]
      end
      try(name, fn, function()
         local arguments = {}
         for position, maker in ipairs(chosen) do arguments[position] = maker[2]() end
         return arguments
      end, table.concat(names, ", "))
   end
   support.assert_equal(vk.tensor({1, 2}, {device = device}):sum(), 3, "an op after the wrong calls")
end

return abuse
