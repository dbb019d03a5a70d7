-- DeepMind's params_model_*.npz under OpenFold's names. Its arrays are named `module//parameter`; matrices are
-- [in, out], with heads as an axis of their own, and a stack's arrays have a first axis over its blocks.
local vk = require "vlakern"
local check = require "vlakern.check"

local deepmind = {}

local ROOT = "alphafold/alphafold_iteration/"
local PARAMETERS = {weights = "weight", scale = "weight", offset = "bias"}

---@class evoformer.Rule
---@field source string the array's name
---@field inputs integer how many axes make up the inputs; 0 for a vector
---@field outputs integer
---@field swapped boolean? whether the halves of the outputs change places

--- Rules by OpenFold's name, and the ways in which to add them.
---@class evoformer.Rules
---@field by_name table<string, evoformer.Rule>
local Rules = {}
Rules.__index = Rules

---@return evoformer.Rules
local function new_rules() return setmetatable({by_name = {}}, Rules) end

---@param name string
---@param source string
---@param inputs integer
---@param outputs integer
---@param swapped boolean?
function Rules:add(name, source, inputs, outputs, swapped)
   self.by_name[name] = {source = source, inputs = inputs, outputs = outputs, swapped = swapped}
end

---@param name string
---@param module string
---@param swapped boolean?
function Rules:linear(name, module, swapped)
   self:add(name .. ".weight", module .. "//weights", 1, 1, swapped)
   self:add(name .. ".bias", module .. "//bias", 0, 1, swapped)
end

---@param name string
---@param module string
function Rules:norm(name, module)
   self:add(name .. ".weight", module .. "//scale", 0, 1)
   self:add(name .. ".bias", module .. "//offset", 0, 1)
end

---@param name string
---@param module string
---@param key_axes integer 1 where all heads share a key and a value
function Rules:attention(name, module, key_axes)
   module = module .. "/attention//"
   self:add(name .. ".linear_q.weight", module .. "query_w", 1, 2)
   self:add(name .. ".linear_k.weight", module .. "key_w", 1, key_axes)
   self:add(name .. ".linear_v.weight", module .. "value_w", 1, key_axes)
   self:add(name .. ".linear_g.weight", module .. "gating_w", 1, 2)
   self:add(name .. ".linear_g.bias", module .. "gating_b", 0, 2)
   self:add(name .. ".linear_o.weight", module .. "output_w", 2, 1)
   self:add(name .. ".linear_o.bias", module .. "output_b", 0, 1)
end

---@param name string
---@param module string
function Rules:transition(name, module)
   self:norm(name .. ".layer_norm", module .. "/input_layer_norm")
   self:linear(name .. ".linear_1", module .. "/transition1")
   self:linear(name .. ".linear_2", module .. "/transition2")
end

--- For incoming edges, DeepMind's left and right are the paper's b and a.
---@param name string
---@param module string
---@param incoming boolean
---@param fused boolean multimer version 3
function Rules:triangle_multiplication(name, module, incoming, fused)
   self:norm(name .. ".layer_norm_in", module .. (fused and "/left_norm_input" or "/layer_norm_input"))
   self:norm(name .. ".layer_norm_out", module .. (fused and "/center_norm" or "/center_layer_norm"))
   self:linear(name .. ".linear_z", module .. "/output_projection")
   self:linear(name .. ".linear_g", module .. "/gating_linear")
   for suffix, part in pairs {_p = "projection", _g = "gate"} do
      if fused then
         self:linear(name .. ".linear_ab" .. suffix, module .. "/" .. part, incoming)
      else
         self:linear(name .. (incoming and ".linear_b" or ".linear_a") .. suffix, module .. "/left_" .. part)
         self:linear(name .. (incoming and ".linear_a" or ".linear_b") .. suffix, module .. "/right_" .. part)
      end
   end
end

---@param name string
---@param module string
function Rules:triangle_attention(name, module)
   self:norm(name .. ".layer_norm", module .. "/query_norm")
   self:add(name .. ".linear.weight", module .. "//feat_2d_weights", 1, 1)
   self:attention(name .. ".mha", module, 2)
end

---@param fused boolean
---@return evoformer.Rules
local function pair_rules(fused)
   local rules = new_rules()
   rules:triangle_multiplication("pair_stack.tri_mul_out", "triangle_multiplication_outgoing", false, fused)
   rules:triangle_multiplication("pair_stack.tri_mul_in", "triangle_multiplication_incoming", true, fused)
   rules:triangle_attention("pair_stack.tri_att_start", "triangle_attention_starting_node")
   rules:triangle_attention("pair_stack.tri_att_end", "triangle_attention_ending_node")
   rules:transition("pair_stack.pair_transition", "pair_transition")
   return rules
end

---@param global boolean whether column attention is the extra-MSA stack's
---@param fused boolean
---@return table<string, evoformer.Rule>
local function block_rules(global, fused)
   local rules, row = pair_rules(fused), "msa_row_attention_with_pair_bias"
   rules:norm("msa_att_row.layer_norm_m", row .. "/query_norm")
   rules:norm("msa_att_row.layer_norm_z", row .. "/feat_2d_norm")
   rules:add("msa_att_row.linear_z.weight", row .. "//feat_2d_weights", 1, 1)
   rules:attention("msa_att_row.mha", row, 2)
   if global then
      rules:norm("msa_att_col.layer_norm_m", "msa_column_global_attention/query_norm")
      rules:attention("msa_att_col.global_attention", "msa_column_global_attention", 1)
   else
      rules:norm("msa_att_col._msa_att.layer_norm_m", "msa_column_attention/query_norm")
      rules:attention("msa_att_col._msa_att.mha", "msa_column_attention", 2)
   end
   rules:transition("msa_transition", "msa_transition")
   rules:norm("outer_product_mean.layer_norm", "outer_product_mean/layer_norm_input")
   rules:linear("outer_product_mean.linear_1", "outer_product_mean/left_projection")
   rules:linear("outer_product_mean.linear_2", "outer_product_mean/right_projection")
   rules:add("outer_product_mean.linear_out.weight", "outer_product_mean//output_w", 2, 1)
   rules:add("outer_product_mean.linear_out.bias", "outer_product_mean//output_b", 0, 1)
   return rules.by_name
end

---@param multimer boolean
---@return table<string, evoformer.Rule>
local function outer_rules(multimer)
   local rules = new_rules()
   rules:linear("input_embedder.linear_tf_z_i", "evoformer/left_single")
   rules:linear("input_embedder.linear_tf_z_j", "evoformer/right_single")
   rules:linear("input_embedder.linear_tf_m", "evoformer/preprocess_1d")
   rules:linear("input_embedder.linear_msa_m", "evoformer/preprocess_msa")
   -- The monomer's name is spelled so in the files.
   rules:linear("input_embedder.linear_relpos",
      multimer and "evoformer/~_relative_encoding/position_activations" or "evoformer/pair_activiations")
   rules:linear("recycling_embedder.linear", "evoformer/prev_pos_linear")
   rules:norm("recycling_embedder.layer_norm_m", "evoformer/prev_msa_first_row_norm")
   rules:norm("recycling_embedder.layer_norm_z", "evoformer/prev_pair_norm")
   rules:linear("extra_msa_embedder.linear", "evoformer/extra_msa_activations")
   rules:linear("evoformer.linear", "evoformer/single_activations")
   rules:linear("aux_heads.distogram.linear", "distogram_head/half_logits")
   return rules.by_name
end

--- An array as [blocks, out, in] or [blocks, out], where one that is not stacked has one block.
---@param array any
---@param name string
---@param rule evoformer.Rule
---@param stacked boolean
---@return vlakern.Tensor
local function convert(array, name, rule, stacked)
   local axes = rule.inputs + rule.outputs + (stacked and 1 or 0)
   if check.type(name, array, "tensor"):dim() ~= axes or array:numel() == 0 then
      check.fail("%s must have %d axes, none empty, got %s", name, axes, array:shape())
   end
   local t = (stacked and array or array:unsqueeze(1)):flatten(2 + rule.inputs)
   if rule.inputs > 0 then t = t:flatten(2, 1 + rule.inputs):transpose(2, 3) end
   if not rule.swapped or t:size(2) % 2 == 1 then return t end
   local half = t:size(2) // 2
   return vk.cat({t:narrow(2, half + 1, half), t:narrow(2, 1, half)}, 2)
end

--- An array that no rule is for, under its own name with dots. A matrix's first axis is its inputs, unless it has one.
---@param source string
---@param array any
---@return string, any
local function by_own_name(source, array)
   local module, parameter = source:sub(#ROOT + 1):match "^(.*)//(.*)$"
   local name = module and module:gsub("/", ".") .. "." .. (PARAMETERS[parameter] or parameter) or source
   if not vk.is_tensor(array) or array:dim() == 0 then return name, array end
   if parameter == "weights" then return name, array:dim() == 1 and array:unsqueeze(2) or array:flatten(2):t() end
   return name, parameter == "bias" and array:flatten() or array
end

--- Where the file would have a name of that kind.
---@param name string
---@return string
local function own_source(name)
   local module, parameter = name:match "^(.*)%.(.*)$"
   local spelling = name:find "norm%." and {weight = "scale", bias = "offset"} or {weight = "weights"}
   return module and ("%s%s//%s"):format(ROOT, module:gsub("%.", "/"), spelling[parameter] or parameter) or name
end

--- Whether these are DeepMind's names.
---@param arrays table
---@return boolean
function deepmind.recognises(arrays)
   for name in pairs(arrays) do
      if name:find(ROOT, 1, true) == 1 then return true end
   end
   return false
end

--- The tensors by OpenFold's names, and a function that gives such a name's place in the file, for messages.
---@param arrays table<string, vlakern.Tensor>
---@return table<string, vlakern.Tensor>, fun(name: string): string?, string?
function deepmind.rename(arrays)
   local main, extra = ROOT .. "evoformer/evoformer_iteration/", ROOT .. "evoformer/extra_msa_stack/"
   local fused = arrays[main .. "triangle_multiplication_outgoing/projection//weights"] ~= nil
   local multimer = arrays[ROOT .. "evoformer/~_relative_encoding/position_activations//weights"] ~= nil
   local templates = ROOT .. "evoformer/template_embedding/single_template_embedding/"
      .. (multimer and "template_embedding_iteration/" or "template_pair_stack/__layer_stack_no_state/")
   local groups = {
      [""] = {folder = ROOT, rules = outer_rules(multimer)},
      ["evoformer.blocks."] = {folder = main, rules = block_rules(false, fused)},
      ["extra_msa_stack.blocks."] = {folder = extra, rules = block_rules(true, fused)},
      ["template_stack.blocks."] = {folder = templates, rules = pair_rules(fused).by_name},
   }
   local tensors, ruled, sources = {}, {}, {}
   for stack, group in pairs(groups) do
      for name, rule in pairs(group.rules) do
         local source = group.folder .. rule.source
         local blocks = arrays[source] and convert(arrays[source], source, rule, stack ~= "") or {}
         for i = 1, #blocks do tensors[stack == "" and name or ("%s%d.%s"):format(stack, i - 1, name)] = blocks[i] end
         ruled[source] = true
      end
   end
   for source, array in pairs(arrays) do
      if not ruled[source] then
         local name, converted = by_own_name(source, array)
         tensors[name], sources[name] = converted, source
      end
   end
   return tensors, function(name)
      local stack, block, inner = name:match "^(.-%.blocks%.)(%d+)%.(.*)$"
      local group = groups[stack or ""]
      local rule = group and group.rules[inner or name]
      if not rule then return sources[name] or own_source(name) end
      return group.folder .. rule.source, block and "[" .. block .. "]"
   end
end

return deepmind
