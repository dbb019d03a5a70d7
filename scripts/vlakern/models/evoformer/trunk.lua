-- One pass from an alignment's features to a distogram: algorithm 2 with no templates and no structure module.
local vk = require "vlakern"
local check = require "vlakern.check"
local embedders = require "vlakern.models.evoformer.embedders"
local namings = require "vlakern.models.evoformer.namings"
local weights = require "vlakern.weights"
local Stack = require "vlakern.models.evoformer.stack"

---@class evoformer.Prediction
---@field m vlakern.Tensor [clusters, residues, c_m], in the trunk's type
---@field z vlakern.Tensor [residues, residues, c_z], in the trunk's type
---@field single vlakern.Tensor [residues, c_s]
---@field distogram vlakern.Tensor [residues, residues, 64] logits
---@field contacts vlakern.Tensor [residues, residues] probabilities

---@class evoformer.Trunk
---@field dtype string
---@field device string
---@field main evoformer.Stack
---@field extra evoformer.Stack
---@field wide string the type of the embedders and heads
---@field parts table<string, function>
---@overload fun(features: evoformer.Features, options: {progress: function?}?): evoformer.Prediction
local Trunk = {}

---@param steps evoformer.Step[]
---@param w vlakern.Weights
---@return evoformer.Trunk
function Trunk.new(steps, w)
   if namings.is_multimer(w) then
      check.fail("these are multimer weights, whose embedders are not supported: "
         .. "their blocks run on a given m and z, but an alignment needs a monomer model")
   end
   if w:has "msa_att_row.layer_norm_m.weight" then
      check.fail("these are one block's weights, and an alignment needs a whole model's")
   end
   local main = Stack.new(w):add_blocks(steps, w:under "evoformer")
   local extra = Stack.new(w)
   extra.c_z = main.c_z
   extra:add_blocks(steps, w:under "extra_msa_stack")
   local wide = weights.open(w, {dtype = w.dtype == "float64" and "float64" or "float32"})
   return setmetatable({dtype = w.dtype, device = w.device, wide = wide.dtype, main = main, extra = extra, parts = {
      input = embedders.input(wide:under "input_embedder", main.c_m, main.c_z),
      recycling = embedders.recycling(wide:under "recycling_embedder", main.c_m, main.c_z),
      extra = embedders.projection(wide:under "extra_msa_embedder", extra.c_m, embedders.EXTRA_FEATURES),
      single = embedders.projection(wide:under "evoformer", "c_s", main.c_m),
      distogram = embedders.distogram(wide:under "aux_heads.distogram", main.c_z),
   }}, Trunk --[[@as metatable]])
end

---@param features any
local function check_features(features)
   check.type("features", features, "table")
   local residues = #check.shape("target_feat", features.target_feat, {"residues", embedders.TARGET_FEATURES})
   check.shape("msa_feat", features.msa_feat, {"sequences", residues, embedders.MSA_FEATURES})
   check.shape("extra_feat", features.extra_feat, {"sequences", residues, embedders.EXTRA_FEATURES})
   if features.msa_feat:numel() == 0 then check.fail "msa_feat must not be empty" end
end

--- The inputs of the extra-MSA stack and of the main one, which takes the former's z.
---@param trunk evoformer.Trunk
---@param features evoformer.Features
---@return table<string, vlakern.Tensor>, table<string, vlakern.Tensor>
local function embed(trunk, features)
   local wide = {dtype = trunk.wide, device = trunk.device}
   local m, z = trunk.parts.input(features.target_feat:to(wide), features.msa_feat:to(wide))
   trunk.parts.recycling(m, z)
   local residues, depth = #z, #features.extra_feat
   -- AlphaFold runs this stack on padding even where no sequence is left for it, and its biases reach z.
   local extra_feat = depth > 0 and features.extra_feat or vk.zeros({1, residues, embedders.EXTRA_FEATURES}, wide)
   local pair_mask = vk.ones({residues, residues}, wide)
   return {
      m = trunk.parts.extra(extra_feat:to(wide)):to(trunk.dtype), z = z:to(trunk.dtype),
      msa_mask = vk.full({#extra_feat, residues}, math.min(depth, 1), wide), pair_mask = pair_mask,
   }, {m = m:to(trunk.dtype), msa_mask = vk.ones({#m, residues}, wide), pair_mask = pair_mask}
end

function Trunk:__call(features, options)
   check_features(features)
   local progress = check.options(options, {progress = "function"}).progress
   local done, total = 0, self.extra.blocks + self.main.blocks
   local function after_block()
      done = done + 1
      if progress then progress(done, total) end
   end
   local extra, s = vk.scope(embed, self, features)
   self.extra:advance(extra, after_block)
   extra.m:free()
   s.z = extra.z
   self.main:advance(s, after_block)
   local logits, contacts = self.parts.distogram(s.z:to(self.wide))
   local single = self.parts.single(s.m[1]:to(self.wide))
   return {m = s.m, z = s.z, single = single, distogram = logits, contacts = contacts}
end

Trunk.__call = check.named("vlakern.evoformer.trunk", Trunk.__call, true)

return Trunk
