-- The trained 8M model against PyTorch.
local lu = require "luaunit"
local vk = require "vlakern"
local cases = require "tests.esm.support"
local esm = require "vlakern.models.esm"
local support = require "tests.support"

local tests = {}

local function assert_near(got, expected, label)
   lu.assertEquals(tostring(got:shape()), tostring(expected:shape()), label)
   local worst = (got:to "cpu" - expected):abs():amax():item()
   lu.assertTrue(worst <= 1e-4, ("%s is off by %g"):format(label, worst))
end

support.on_devices(tests, "a_padded_batch_gives_pytorchs_single_runs", function(device)
   local model, expected = esm.load(cases.trained(), {device = device}), cases.expected()
   local results = model(cases.sequences, {contacts = true, logits = true})
   for i, name in ipairs(cases.names) do
      for _, kind in ipairs {"embeddings", "mean", "contacts", "logits"} do
         assert_near(results[i][kind], expected[name .. "." .. kind], name .. "." .. kind)
      end
   end
   assert_near(vk.tensor(model:score(cases.ubiquitin, cases.VARIANTS)), expected["ubiquitin.scores"], "scores")
end)

support.on_devices(tests, "half_types_lose_no_more_than_in_pytorch", function(device)
   local expected, rotations = cases.expected(), {}
   for cut = 0, 74, 2 do rotations[#rotations + 1] = cases.ubiquitin:sub(cut + 1) .. cases.ubiquitin:sub(1, cut) end
   local function embeddings(dtype)
      local results = esm.load(cases.trained(), {device = device, dtype = dtype})(rotations)
      for i, result in ipairs(results) do results[i] = result.embeddings end
      return vk.stack(results, 1)
   end
   local exact = embeddings "float32"
   for _, dtype in ipairs {"float16", "bfloat16"} do
      local squares = (embeddings(dtype) - exact):square():sum() / exact:square():sum()
      local ours, pytorchs = squares:sqrt():item(), expected["error." .. dtype]:item()
      local text = ("%s: the error is %.2e, and PyTorch's %.2e"):format(dtype, ours, pytorchs)
      print(text)
      lu.assertTrue(ours <= pytorchs, text)
   end
end)

support.on_devices(tests, "the_command", function(device)
   local out, expected = support.temporary "out.safetensors", cases.expected()
   local result = support.command("esm", "--weights", cases.trained(), "--fasta", cases.FASTA, "--out", out,
      "--contacts", "--device", device, "--dtype", "float32")
   lu.assertEquals({result.status, result.stderr}, {0, ""})
   local got = vk.load(out, {device = "cpu"})
   for _, name in ipairs(cases.names) do
      for _, kind in ipairs {".embeddings", ".mean", ".contacts"} do
         assert_near(got[name .. kind], expected[name .. kind], name .. kind)
      end
   end
end)

return tests
