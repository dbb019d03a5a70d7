-- A narrow ESM-2 with random weights, and the trained 8M model with PyTorch's answers.
local vk = require "vlakern"
local esm = require "vlakern.models.esm"
local hub = require "tests.support.hub"
local support = require "tests.support"
local weights = require "vlakern.weights"

local cases = {FASTA = "tests/data/esm/proteins.fasta", VARIANTS = {"I44A", "I44V", "M1G", "G76A", "K48R:L8P"}}

cases.names, cases.sequences = {}, {}
for name, lines in support.read(cases.FASTA):gmatch ">(%S+)[^\n]*([^>]*)" do
   cases.names[#cases.names + 1], cases.sequences[#cases.sequences + 1] = name, lines:gsub("\n", "")
end
cases.ubiquitin = cases.sequences[2]

function cases.trained() return hub.folder "facebook/esm2_t6_8M_UR50D" end
function cases.expected() return vk.load("tests/data/esm/esm2_t6_8M.safetensors", {device = "cpu"}) end

function cases.config(changes)
   local config = {model_type = "esm", position_embedding_type = "rotary", hidden_size = 32, intermediate_size = 48,
      num_attention_heads = 4, num_hidden_layers = 2, layer_norm_eps = 1e-5, token_dropout = true}
   for key, value in pairs(changes or {}) do config[key] = value end
   return config
end

-- The narrow model's tensors by name.
function cases.tensors()
   vk.seed(1)
   local w = weights.random({["lm_head.dense.weight"] = true}, {config = cases.config(), device = "cpu"})
   w:get("esm.contact_head.regression.weight", {1, 8})
   esm.load(w)
   return w:tensors()
end

function cases.narrow(device, dtype)
   return esm.load(cases.tensors(), {config = cases.config(), device = device, dtype = dtype})
end

function cases.folder(tensors)
   local folder, fields = support.temporary_folder(), {}
   for key, value in pairs(cases.config()) do
      fields[#fields + 1] = (type(value) == "string" and "%q: %q" or "%q: %s"):format(key, value)
   end
   support.write(folder .. "/config.json", "{" .. table.concat(fields, ", ") .. "}")
   vk.save(folder .. "/model.safetensors", tensors or cases.tensors())
   return folder
end

return cases
