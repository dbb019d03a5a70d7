-- examples/smollm2.lua on trained weights, against PyTorch, which ran each step whole and with no cache.
local lu = require "luaunit"
local vk = require "vlakern"
local hub = require "tests.support.hub"
local shell = require "tests.support.shell"
local support = require "tests.support"

local tests = {}

local PROGRAM = "examples/smollm2.lua"

support.on_devices(tests, "it_continues_a_prompt_as_pytorch_does", function(device)
   local expected = vk.load("tests/data/examples/smollm2.safetensors", {device = "cpu"})
   local output = support.temporary "logits.npy"
   local printed = support.output {shell.lua, "scripts/repl.lua", PROGRAM, hub.folder "HuggingFaceTB/SmolLM2-135M",
      table.concat(expected.prompt:totable(), ","), #expected.continued, "float32", output,
      env = {VLAKERN_DEVICE = device}}
   lu.assertEquals(printed, table.concat(expected.continued:totable(), "\n") .. "\n")
   local logits = vk.load(output, {device = "cpu"})
   local worst = (logits[{{}, {1, logits:size(2), 32}}] - expected.logits):abs():amax():item()
   lu.assertTrue(worst <= 1e-4, ("a logit is off by %g"):format(worst))
end)

function tests.test_it_is_under_60_lines()
   lu.assertTrue(select(2, support.read(PROGRAM):gsub("\n", "")) < 60)
end

return tests
