-- The structure module: algorithms 20, 22 and 23. A frame is a quaternion and a translation, in units of `scale` Å.
local vk = require "vlakern"
local check = require "vlakern.check"

local nn, pose = vk.nn, vk.pose
local structure = {}

local LAYERS = 8

--- A linear layer with its outputs chosen and ordered by `arrange`, which makes any axes of the first.
---@param linear vlakern.LinearWeights
---@param arrange fun(rows: vlakern.Tensor): vlakern.Tensor
---@return vlakern.LinearWeights
local function rearranged(linear, arrange)
   return {weight = arrange(linear.weight):flatten(1, -2),
      bias = linear.bias and arrange(linear.bias:unsqueeze(2)):flatten()}
end

--- IPA's six projections, each ordered by head, with a point's xyz together. The monomer joins keys with values and
--- puts xyz before the head; the multimer puts it after.
---@param w vlakern.Weights
---@param width integer
---@param heads integer
---@param multimer boolean
---@return vlakern.LinearWeights[] # scalars of q, k and v, then their points
local function projections(w, width, heads, multimer)
   local function scalars(rows) return rows:unflatten(1, {heads, -1}) end
   local function points(rows)
      if multimer then return rows:unflatten(1, {heads, 3, -1}):movedim(2, 3) end
      return rows:unflatten(1, {3, heads, -1}):movedim(1, 3)
   end
   local all = {}
   local function add(kind, suffix, arrange)
      local unit = arrange == points and 3 * heads or heads
      local function read(part, size)
         local name, reader = part .. "_" .. kind, multimer and arrange == scalars and w.unbiased or w.linear
         local linear = reader(w, name .. suffix, size or name, width)
         if #linear.weight % unit == 0 then return linear end
         return check.fail("%s%s has %d outputs, which do not make %d heads", w.prefix, name, #linear.weight, heads)
      end
      local q = read "q"
      all[#all + 1] = rearranged(q, arrange)
      if multimer then
         all[#all + 1] = rearranged(read("k", #q.weight), arrange)
         all[#all + 1] = rearranged(read "v", arrange)
      else
         local both, keys = read "kv", #q.weight // unit
         all[#all + 1] = rearranged(both, function(rows) return arrange(rows)[{{}, {1, keys}}] end)
         all[#all + 1] = rearranged(both, function(rows) return arrange(rows)[{{}, {keys + 1, -1}}] end)
      end
   end
   add("scalar", multimer and "_projection" or "", scalars)
   add("point", multimer and "_projection.point_projection" or "_local", points)
   return all
end

--- Algorithm 22, as a function that takes z and returns the attention of one layer.
---@param w vlakern.Weights
---@param width integer
---@param c_z integer
---@param multimer boolean
---@return fun(z: alphafold.Pairs): fun(s: vlakern.Tensor, quat: vlakern.Tensor, trans: vlakern.Tensor): vlakern.Tensor
local function invariant_point_attention(w, width, c_z, multimer)
   local gamma = w:tensor("trainable_point_weights", {"point_heads"})
   local heads = #gamma
   local parts = projections(w, width, heads, multimer)
   local channels, query_points = #parts[1].weight // heads, #parts[4].weight // heads // 3
   local values, value_points = #parts[3].weight, #parts[6].weight // 3
   local point_weight = (gamma:softplus() * math.sqrt(2 / (9 * query_points))):unsqueeze(2):keep()
   local project, pair_bias = w:pack(parts), w:pack {w:linear("attention_2d", heads, c_z)}
   local out = w:linear("output_projection", width, values + 4 * value_points + heads * c_z)
   local before, by_axis, after = out.weight:split({values, 3 * value_points, value_points + heads * c_z}, 2)
   local by_point = by_axis:unflatten(2, {3, -1}):transpose(2, 3):flatten(2)
   local output = w:pack {{weight = vk.cat({before, by_point, after}, 2), bias = out.bias}}
   local least_square = multimer and 1e-16 or 1e-8

   return function(z)
      local bias = z.cut:join(z.residues, function(part)
         return nn.linear(z.rows(part), pair_bias):movedim(3, 1):contiguous():div_(math.sqrt(3))
      end, 2)
      return function(s, quat, trans)
         -- About the centre, the expanded squares below lose the fewest digits.
         trans = trans - trans:mean(1)
         local function by_head(x) return x:unflatten(2, {heads, -1}) end
         local function placed(x) return by_head(pose.transform(x:unflatten(2, {-1, 3}), quat, trans):flatten(2)) end
         local q, k, v, q_points, k_points, v_points = nn.linear(s, project)
         q_points, k_points = placed(q_points), placed(k_points)
         -- −½ ‖q − k‖² is q · k − ½ ‖k‖², and a term that the softmax does not see.
         local queries = vk.cat({by_head(q) / math.sqrt(channels), q_points * point_weight,
            point_weight:expand {#s, heads, 1}}, -1):div_(math.sqrt(3))
         local keys = vk.cat({by_head(k), k_points, k_points:square():sum(-1, {keepdim = true}):mul_(-0.5)}, -1)
         local attention = queries:transpose(1, 2):matmul(keys:permute {2, 3, 1}):add_(bias):softmax(-1)
         local function mixed(x) return attention:matmul(x:transpose(1, 2)):transpose(1, 2):flatten(2) end
         local points = pose.transform(mixed(placed(v_points)):unflatten(2, {-1, 3}), quat, trans, {inverse = true})
         local lengths = points:square():sum(-1):add_(least_square):sqrt_()
         local of_pairs = z.cut:join(#s, function(part)
            return part(attention:transpose(1, 2)):matmul(z.rows(part)):flatten(2)
         end)
         return nn.linear(vk.cat({mixed(by_head(v)), points:flatten(2), lengths, of_pairs}, -1), output)
      end
   end
end

--- Lines 11 to 14 of algorithm 20: unit sines and cosines, [residues, 7, 2].
---@param w vlakern.Weights
---@param width integer
---@param c_s integer
---@return fun(s: vlakern.Tensor, initial: vlakern.Tensor): vlakern.Tensor
local function torsion_angles(w, width, c_s)
   local first = w:linear("input_projection", "torsion_hidden", width)
   local hidden, blocks = #first.weight, {}
   local from_layer, from_initial = w:pack {first}, w:pack {w:linear("input_projection_1", hidden, c_s)}
   for i, suffix in ipairs {"", "_1"} do
      blocks[i] = {w:pack {w:linear("resblock1" .. suffix, hidden, hidden), act = "relu"},
         w:pack {w:linear("resblock2" .. suffix, hidden, hidden)}}
   end
   local out = w:pack {w:linear("unnormalized_angles", 14, hidden)}
   return function(s, initial)
      local a = nn.linear(s:relu(), from_layer, {residual = nn.linear(initial:relu(), from_initial)})
      for _, block in ipairs(blocks) do a = nn.mlp(a:relu(), block[1], block[2], {residual = a}) end
      local angles = nn.linear(a:relu(), out):unflatten(2, {7, 2})
      return angles * angles:square():sum(-1, {keepdim = true}):maximum(1e-12):rsqrt_()
   end
end

---@class alphafold.Backbone
---@field s vlakern.Tensor the last layer's activations
---@field frames vlakern.Tensor [residues, 4, 4], in Å
---@field torsions vlakern.Tensor [residues, 7, 2]

--- Packs algorithm 20. Only the last layer's torsions place atoms, so the others' are not made.
---@param w vlakern.Weights
---@param c_s integer
---@param c_z integer
---@param multimer boolean
---@return fun(single: vlakern.Tensor, z: alphafold.Pairs, watch: alphafold.Watch): alphafold.Backbone
---@return integer width of `s`
function structure.module(w, c_s, c_z, multimer)
   local layer, first = w:under "fold_iteration", w:linear("initial_projection", "c_s", c_s)
   local width, scale = #first.weight, multimer and 20 or 10
   local single_norm, pair_norm = w:layer_norm("single_layer_norm", c_s), w:layer_norm("pair_layer_norm", c_z)
   local attention_over = invariant_point_attention(layer:under "invariant_point_attention", width, c_z, multimer)
   local initial_projection, attention_norm = w:pack {first}, layer:layer_norm("attention_layer_norm", width)
   local transition_norm, transition = layer:layer_norm("transition_layer_norm", width), {}
   for i, suffix in ipairs {"", "_1", "_2"} do
      transition[i] = w:pack {layer:linear("transition" .. suffix, width, width), act = i < 3 and "relu" or nil}
   end
   local update = w:pack {layer:linear(multimer and "quat_rigid.rigid" or "affine_update", 6, width)}
   local torsions = torsion_angles(layer:under "rigid_sidechain", width, c_s)

   --- Algorithm 23.
   local function move_backbone(s, quat, trans)
      local turn, shift = nn.linear(s, update):split(3, 2)
      return pose.compose(quat, trans, turn:pad({1, 0}, {value = 1}), shift)
   end

   return function(single, z, watch)
      local normed = z.cut:derived(function(part) return pair_norm(z.rows(part)) end)
      local initial, attend = single_norm(single), attention_over {rows = normed, cut = z.cut, residues = z.residues}
      local s = nn.linear(initial, initial_projection)
      local trans = vk.zeros({#s, 3}, {dtype = w.dtype, device = w.device})
      local quat = trans:pad({1, 0}, {value = 1})
      for _ = 1, LAYERS do
         s, quat, trans = vk.scope(function()
            s = attention_norm(s + watch("ipa", attend(s, quat, trans)))
            s = transition_norm(nn.mlp(nn.linear(s, transition[1]), transition[2], transition[3], {residual = s}))
            return watch("act", s), move_backbone(s, quat, trans)
         end)
      end
      return {s = s, frames = pose.to_homogeneous(quat, trans * scale), torsions = torsions(s, initial)}
   end, width
end

return structure
