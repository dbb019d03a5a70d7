-- What stands before and after the stacks: the embedders and the heads, each packed and returned as a function.
-- Algorithm numbers are those of AlphaFold 2's supplement. They cost little, so the trunk gives them float32 at least.
local vk = require "vlakern"

local nn = vk.nn
local embedders = {}

embedders.TARGET_FEATURES, embedders.MSA_FEATURES, embedders.EXTRA_FEATURES = 22, 49, 25

local FARTHEST_OFFSET = 32
embedders.OFFSETS = 2 * FARTHEST_OFFSET + 1
-- The bins' edges run from 2.3125 Å in steps of 0.3125 Å, so the first 19 end just under 8 Å.
local CONTACT_BINS = 19
embedders.DISTANCE_BINS = 64

--- Algorithm 4's one-hot of clip(i − j), [residues, residues, 65].
---@param residues integer
---@param like vlakern.Tensor of the type and device wanted
---@return vlakern.Tensor
local function relative_positions(residues, like)
   local position = vk.arange(1, residues, {device = like:device()})
   local offset = (position:unsqueeze(2) - position):clamp(-FARTHEST_OFFSET, FARTHEST_OFFSET)
   return (offset + FARTHEST_OFFSET + 1):one_hot(embedders.OFFSETS, {dtype = like:dtype()})
end

--- Algorithm 3.
---@param w vlakern.Weights
---@param c_m integer
---@param c_z integer
---@return fun(target_feat: vlakern.Tensor, msa_feat: vlakern.Tensor): vlakern.Tensor, vlakern.Tensor
function embedders.input(w, c_m, c_z)
   local inputs = embedders.TARGET_FEATURES
   local target = w:pack {
      w:linear("linear_tf_z_i", c_z, inputs), w:linear("linear_tf_z_j", c_z, inputs),
      w:linear("linear_tf_m", c_m, inputs),
   }
   local msa = w:pack {w:linear("linear_msa_m", c_m, embedders.MSA_FEATURES)}
   local relpos = w:pack {w:linear("linear_relpos", c_z, embedders.OFFSETS)}
   return function(target_feat, msa_feat)
      local row, column, residue = nn.linear(target_feat, target)
      local z = nn.linear(relative_positions(#row, row), relpos):add_(row:unsqueeze(2)):add_(column)
      return nn.linear(msa_feat, msa):add_(residue), z
   end
end

--- Algorithm 32 on a first pass, in place. Of zeros, a LayerNorm leaves its shift; a distance of zero is in no bin,
--- which leaves the projection's bias.
---@param w vlakern.Weights
---@param c_m integer
---@param c_z integer
---@return fun(m: vlakern.Tensor, z: vlakern.Tensor)
function embedders.recycling(w, c_m, c_z)
   -- Random weights get the rest of these layers too.
   if w:has "linear.weight" then
      w:linear("linear", c_z, "recycled_bins")
      w:norm("layer_norm_m", c_m)
      w:norm("layer_norm_z", c_z)
   end
   local first_row = w:tensor("layer_norm_m.bias", {c_m})
   local pair = w:tensor("layer_norm_z.bias", {c_z}):add_(w:get("linear.bias", {c_z}):to(w.dtype, w.device))
   return function(m, z)
      m[1]:add_(first_row)
      z:add_(pair)
   end
end

--- The layer `linear`, as the extra MSA's embedder and the single representation have it.
---@param w vlakern.Weights
---@param outputs integer|string
---@param inputs integer
---@return fun(x: vlakern.Tensor): vlakern.Tensor
function embedders.projection(w, outputs, inputs)
   local layer = w:pack {w:linear("linear", outputs, inputs)}
   return function(x) return nn.linear(x, layer) end
end

--- The distogram's logits (section 1.9.8), and the probability that two residues lie within 8 Å.
---@param w vlakern.Weights
---@param c_z integer
---@return fun(z: vlakern.Tensor): vlakern.Tensor, vlakern.Tensor
function embedders.distogram(w, c_z)
   local project = embedders.projection(w, embedders.DISTANCE_BINS, c_z)
   return function(z)
      local half = project(z)
      local logits = half + half:transpose(1, 2)
      return logits, logits:softmax(-1):narrow(-1, 1, CONTACT_BINS):sum(-1)
   end
end

return embedders
