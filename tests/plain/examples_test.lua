-- The programs in examples/, against PyTorch's answers.
local lu = require "luaunit"
local vk = require "vlakern"
local shell = require "tests.support.shell"
local support = require "tests.support"

local tests = {}

for _, name in ipairs {"transformer", "graphsage", "depth"} do
   local program, input = "examples/" .. name .. ".lua", "tests/data/examples/" .. name .. ".safetensors"
   support.on_devices(tests, name, function(device)
      local output = support.temporary(name .. ".npy")
      local result = support.run {shell.lua, "scripts/repl.lua", program, input, output,
         env = {VLAKERN_DEVICE = device}}
      lu.assertEquals(result.status, 0, result.stderr)
      support.assert_close(vk.load(output, {device = "cpu"}), vk.load(input, {device = "cpu"}).expected)
      lu.assertTrue(select(2, support.read(program):gsub("\n", "")) < 40, "it must be under 40 lines")
   end)
end

return tests
