local vk = require "vlakern"

local function device_option(device) return {device = device} end
local function tensor(device) return vk.ones({2, 3}, {device = device}) end
local function nothing() end

local function in_file(name) return function(valid) return {covered_by = "tests/" .. name, valid = valid} end end
local memory, scope = in_file "memory/pool_test.lua", in_file "memory/scope_test.lua"
local context = in_file "context_test.lua"

return {
   ["memory.stats"] = memory(device_option),
   ["memory.limit"] = memory(function(device) return nil, {device = device} end),
   ["memory.reset_peak"] = memory(device_option),
   ["memory.trim"] = memory(device_option),
   empty = memory(function(device) return {2, 3}, {dtype = "int32", device = device} end),
   scope = scope(function(device) return tensor, device end),
   keep = scope(tensor),
   free = scope(tensor),
   is_tensor = scope(tensor),
   default_device = context(nothing),
   devices = context(nothing),
   card_count = context(nothing),
   device_name = context(function(device) return device end),
   synchronize = context(nothing),
   seed = context(function() return 7 end),
   clock = context(nothing),
}
