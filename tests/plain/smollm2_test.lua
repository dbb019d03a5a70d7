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

-- Two layers, with random weights and heads as wide as the real ones.
local function narrow_model()
   local w, folder = require("vlakern.weights").random({}, {device = "cpu"}), support.temporary_folder()
   vk.seed(1)
   for layer = 0, 1 do
      for _, part in ipairs {{"self_attn.q_proj", 256, 256}, {"self_attn.k_proj", 128, 256}, {"input_layernorm", 256},
         {"self_attn.v_proj", 128, 256}, {"self_attn.o_proj", 256, 256}, {"post_attention_layernorm", 256},
         {"mlp.up_proj", 320, 256}, {"mlp.gate_proj", 320, 256}, {"mlp.down_proj", 256, 320}} do
         w:get(("model.layers.%d.%s.weight"):format(layer, part[1]), {table.unpack(part, 2)})
      end
   end
   w:get("model.embed_tokens.weight", {50, 256})
   w:get("model.norm.weight", {256})
   vk.save(folder .. "/model.safetensors", w:tensors())
   support.write(folder .. "/config.json", [[{"model_type": "llama", "hidden_size": 256, "num_attention_heads": 4,
      "num_key_value_heads": 2, "rms_norm_eps": 1e-5, "rope_theta": 100}]])
   return folder
end

support.on_devices(tests, "replayed_steps_give_what_one_long_prompt_does", function(device)
   local folder, output, prompt = narrow_model(), support.temporary "logits.npy", "3,1,4,1,5,9,2,"
   local function run(ids, count, dtype, on)
      local printed = support.output {shell.lua, "scripts/repl.lua", PROGRAM, folder, ids, count, dtype, output,
         env = {VLAKERN_DEVICE = on}}
      return vk.load(output, {device = "cpu"})[-1], (printed:gsub("%d+\n$", ""))
   end
   for dtype, bound in pairs {float32 = 1e-5, float16 = 4e-3} do
      local logits, added = run(prompt, 6, dtype, device)
      support.assert_within(logits, (run(prompt .. added, 1, "float32", "cpu")), bound, dtype)
   end
end)

function tests.test_it_is_under_60_lines()
   lu.assertTrue(select(2, support.read(PROGRAM):gsub("\n", "")) < 60)
end

return tests
