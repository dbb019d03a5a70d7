local vk = require "vlakern"

local function record(name, valid) return {covered_by = "tests/workbench/" .. name .. "_test.lua", valid = valid} end

local function maker(device) return function() return vk.ones({2}, {device = device}) end end

return {
   bench = record("measure", function(device) return maker(device), {runs = 1} end),
   profile = record("measure", function(device) return maker(device), {ceilings = false} end),
   capture = record("capture", function(device) return vk.exp, maker(device)() end),
   check = record("check", function(device) return vk.exp, vk.exp, maker(device), {trials = 1, rtol = 0.1} end),
   fuse = record("fuse", function() return vk.exp end),
   kernel = record("kernel", function() return "__global__ void nothing() {}", {name = "nothing", flags = {}} end),
}
