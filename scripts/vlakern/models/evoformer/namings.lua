-- The names under which AlphaFold's weights are published, brought to one: today's OpenFold's.
local check = require "vlakern.check"
local deepmind = require "vlakern.models.evoformer.deepmind"
local weights = require "vlakern.weights"

local namings = {}

--- What stands before the model's own names in a checkpoint. One from training holds two copies of the model, and
--- OpenFold predicts with the moving average.
---@param tensors table
---@return string
local function model_prefix(tensors)
   local found, prefixes = {}, {}
   for name in pairs(tensors) do
      local prefix = name:match "^(.-)evoformer%.blocks%.%d"
      if prefix and not found[prefix] then found[prefix], prefixes[#prefixes + 1] = true, prefix end
   end
   if found["ema.params."] then return "ema.params." end
   if #prefixes > 1 then
      table.sort(prefixes)
      check.fail("the weights hold several models, under '%s'", table.concat(prefixes, "' and '"))
   end
   return prefixes[1] or ""
end

--- Older checkpoints have all of a block but its MSA attention under `core`.
---@param name string
---@return string
local function without_core(name)
   local block, inner = ("." .. name):match "^(.-%.)core%.(.*)$"
   if not block then return name end
   local is_pair = inner:find "^tri_" or inner:find "^pair_transition"
   return block:sub(2) .. (is_pair and "pair_stack." or "") .. inner
end

--- The tensors by today's names, and a function that gives such a name's place in the file, for messages.
---@param tensors table<string, vlakern.Tensor>
---@param chosen string? the prefix that the caller will look under; if the file has it, none is removed
---@return table<string, vlakern.Tensor>, fun(name: string): string?, string?
function namings.normalise(tensors, chosen)
   if deepmind.recognises(tensors) then return deepmind.rename(tensors) end
   local as_given = chosen and tensors[chosen .. ".msa_att_row.layer_norm_m.weight"]
   local prefix, renamed, origins = as_given and "" or model_prefix(tensors), {}, {}
   for name, tensor in pairs(tensors) do
      if name:sub(1, #prefix) == prefix then
         local current = without_core(name:sub(#prefix + 1))
         renamed[current], origins[current] = tensor, name
      end
   end
   return renamed, function(name) return origins[name] or prefix .. name end
end

--- Weights in any of the published namings, to be packed as the options say: by default in bfloat16 on CUDA.
---@param source string|table|vlakern.Weights
---@param options {dtype: string?, device: string?, prefix: string?}
---@return vlakern.Weights
function namings.open(source, options)
   local w = weights.open(source, {prefix = "", dtype = options.dtype, device = options.device})
   w.device = check.device(w.device)
   w.dtype = w.dtype or w.device == "cuda" and "bfloat16" or "float32"
   return w:renamed(function(tensors) return namings.normalise(tensors, options.prefix) end)
end

--- AlphaFold-Multimer's relative positions have 8 more inputs, for chains.
---@param w vlakern.Weights
---@return boolean
function namings.is_multimer(w)
   local name = "input_embedder.linear_relpos.weight"
   return w:has(name) and w:get(name, {"c_z", "offsets"}):size(2) == 73
end

return namings
