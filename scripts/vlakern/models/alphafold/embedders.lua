-- What makes m and z before the stacks. Each function packs its weights, and returns the algorithm as a function.
local vk = require "vlakern"
local geometry = require "vlakern.models.alphafold.geometry"

local nn = vk.nn
local embedders = {}

local FARTHEST_OFFSET, FARTHEST_COPY = 32, 2
local OFFSETS, COPIES = 2 * FARTHEST_OFFSET + 1, 2 * FARTHEST_COPY + 1
local RECYCLED_BINS, LAST_RECYCLED_EDGE = 15, 20.75

embedders.MULTIMER_RELATIONS = (OFFSETS + 1) + 1 + (COPIES + 1)

--- A linear layer of a one-hot input is a table, with a row for each class.
---@param w vlakern.Weights
---@param linear vlakern.LinearWeights
---@return vlakern.Tensor rows
---@return vlakern.Tensor bias
local function as_table(w, linear) return linear.weight:t():to(w.dtype, w.device), linear.bias:to(w.dtype, w.device) end

---@param labels vlakern.Tensor
---@param part vlakern.Part
---@param farthest integer
---@return vlakern.Tensor # clip(labelᵢ − labelⱼ), counted from 1
local function clipped_offsets(labels, part, farthest)
   return (part(labels):unsqueeze(2) - labels):clamp(-farthest, farthest) + (farthest + 1)
end

--- Algorithm 4, and the multimer's, which also tells how two chains are related.
---@param w vlakern.Weights
---@param c_z integer
---@param multimer boolean
---@return fun(inputs: alphafold.Inputs, part: vlakern.Part): vlakern.Tensor
local function relative_positions(w, c_z, multimer)
   local rows, bias = as_table(w, w:linear("linear_relpos", c_z, multimer and embedders.MULTIMER_RELATIONS or OFFSETS))
   if multimer then
      local offset, same_entity, copy = rows:split {OFFSETS + 1, 1, COPIES + 1}
      copy = vk.cat({copy:narrow(1, 1, COPIES) + same_entity, copy:narrow(1, COPIES + 1, 1)}, 1)
      rows = (copy:unsqueeze(2) + offset):flatten(1, 2)
   end
   rows = (rows + bias):contiguous():keep()
   return function(inputs, part)
      local class = clipped_offsets(inputs.number, part, FARTHEST_OFFSET)
      if not multimer then return rows[class] end
      local function same(labels) return part(labels):unsqueeze(2):eq(labels) end
      local copy = vk.where(same(inputs.entity), clipped_offsets(inputs.copy, part, FARTHEST_COPY), COPIES + 1)
      return rows[vk.where(same(inputs.chain), class, OFFSETS + 1) + (copy - 1) * (OFFSETS + 1)]
   end
end

--- Algorithm 3, as its two halves. The monomer's first input would mark breaks between domains.
---@param w vlakern.Weights
---@param c_m integer
---@param c_z integer
---@param multimer boolean
---@return fun(inputs: alphafold.Inputs, msa_feat: vlakern.Tensor): vlakern.Tensor m
---@return fun(inputs: alphafold.Inputs, part: vlakern.Part): vlakern.Tensor z
function embedders.input(w, c_m, c_z, multimer)
   local function by_type(name, width)
      local rows, bias = as_table(w, w:linear(name, width, multimer and 21 or 22))
      return (rows[{{-21, -1}}] + bias):contiguous():keep()
   end
   local left, right = by_type("linear_tf_z_i", c_z), by_type("linear_tf_z_j", c_z)
   local residue, msa = by_type("linear_tf_m", c_m), w:pack {w:linear("linear_msa_m", c_m, 49)}
   local relative = relative_positions(w, c_z, multimer)
   return function(inputs, msa_feat) return nn.linear(msa_feat:to(w.dtype), msa):add_(residue[inputs.types]) end,
      function(inputs, part)
         return relative(inputs, part):add_(left[part(inputs.types)]:unsqueeze(2)):add_(right[inputs.types])
      end
end

--- Algorithm 32, as what it adds to m's first row, and as a function that adds to z.
---@param w vlakern.Weights
---@param c_m integer
---@param c_z integer
---@return fun(first_row: vlakern.Tensor): vlakern.Tensor
---@return fun(z: vlakern.Tensor, last: alphafold.Recycled, part: vlakern.Part): vlakern.Tensor
function embedders.recycling(w, c_m, c_z)
   local rows, bias = as_table(w, w:linear("linear", c_z, RECYCLED_BINS))
   local by_bin, z_norm = (rows:pad {0, 0, 1, 0} + bias):keep(), w:layer_norm("layer_norm_z", c_z)
   return w:layer_norm("layer_norm_m", c_m), function(z, last, part)
      local bins = geometry.distance_bins(last.pseudo_beta, part, RECYCLED_BINS, LAST_RECYCLED_EDGE)
      if last.placed then bins = vk.where(part(last.placed):unsqueeze(2) & last.placed, bins, 1) end
      return z:add_(z_norm(part(last.z))):add_(by_bin[bins])
   end
end

return embedders
