-- Seeded damage to a file, for the readers' tests.
local vk = require "vlakern"
local support = require "tests.support"

local PIECES = {"\n", "\r", " ", ",", "-1", "0", "nan", "1e999", "4294967295", "999999999999999999", "\0", "\255", "%s",
   "list uchar ", "element vertex 1\n", "property float x\n", "end_header\n", "#", "["}

local function damaged(bytes)
   for _ = 1, math.random(3) do
      local at = math.random(#bytes + 1)
      local insert = math.random(2) == 1 and PIECES[math.random(#PIECES)] or string.char(math.random(0, 255))
      bytes = bytes:sub(1, at - 1) .. (math.random(12) == 1 and "" or insert .. bytes:sub(at + math.random(0, 3)))
   end
   return bytes
end

-- `read(path)` must succeed, or raise an error that names the file, within a megabyte of tensors and with no leak.
return function(name, bytes, read)
   local path, refused, on_cpu = support.temporary(name), 0, {device = "cpu"}
   math.randomseed(#bytes)
   support.assert_no_leak(function()
      for _ = 1, 400 do
         local contents = damaged(bytes)
         support.write(path, contents)
         vk.memory.limit(vk.memory.stats(on_cpu).live + (1 << 20), on_cpu)
         local succeeded, message = pcall(support.notes, vk.scope, read, path)
         vk.memory.limit(nil, on_cpu)
         assert(succeeded or message:find(": " .. path .. ": ", 1, true), ("%s from %q"):format(message, contents))
         refused = refused + (succeeded and 0 or 1)
      end
   end)
   assert(refused > 0, "no damage was noticed")
end
