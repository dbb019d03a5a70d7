-- Files that the first release wrote open whole.
local lu = require "luaunit"
local vk = require "vlakern"
local files = require "tests.data.make.release"
local support = require "tests.support"

local tests = {}

local function described(value)
   if vk.is_tensor(value) then return {value:dtype(), tostring(value:shape()), value:bytes()} end
   local parts = {}
   for name, part in pairs(value) do parts[name] = name ~= "layout" and described(part) or nil end
   return parts
end

for kind, read in pairs {saved = vk.load, clouds = vk.pose.read_cloud} do
   for name, written in pairs(files[kind]) do
      support.on_devices(tests, name:gsub("%.", "_"), function(device)
         lu.assertEquals(described(read("tests/data/release/" .. name, {device = device})), described(written))
      end)
   end
end

return tests
