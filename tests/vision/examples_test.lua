-- The vision programs in examples/, from an image file and on trained weights, against PyTorch in float32.
local lu = require "luaunit"
local vk = require "vlakern"
local hub = require "tests.support.hub"
local support = require "tests.support"

local tests = {}

local function run(name, model, device, output)
   local program = "examples/" .. name .. ".lua"
   lu.assertTrue(select(2, support.read(program):gsub("\n", "")) < 60, "it must be under 60 lines")
   return support.output {support.lua, "scripts/repl.lua", program, hub.folder(model), "tests/data/vision/clock.jpg",
      output, env = {VLAKERN_DEVICE = device}}
end

local function result_and_answer(name, model, device)
   local output = support.temporary "out.npy"
   run(name, model, device, output)
   return vk.load(output, {device = "cpu"}), vk.load("tests/data/vision/" .. name .. ".npy", {device = "cpu"})
end

support.on_devices(tests, "resnet18", function(device)
   local logits, expected = result_and_answer("resnet18", "timm/resnet18.a1_in1k", device)
   support.assert_close(logits - expected, vk.zeros {1000}, 1e-4)
   local likeliest = ("class +%d  0%%.%%d+\n.*"):format(expected:argmax():item() - 1)
   lu.assertStrMatches(run("resnet18", "timm/resnet18.a1_in1k", device), likeliest)
end)

-- By each token's norm: in single elements, PyTorch's own float32 is up to 5e-4 from its float64 on this image.
support.on_devices(tests, "dinov2", function(device)
   local tokens, expected = result_and_answer("dinov2", "facebook/dinov2-small", device)
   lu.assertEquals(tostring(tokens:shape()), "[257, 384]")
   for i = 1, #expected do support.assert_within(tokens[15 * i - 14], expected[i], 1e-4, "stored token " .. i) end
end)

return tests
