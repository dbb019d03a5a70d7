-- Packs a whole model: each part of algorithm 2, as a function or a stack.
local vk = require "vlakern"
local atoms = require "vlakern.models.alphafold.atoms"
local check = require "vlakern.check"
local confidence = require "vlakern.models.alphafold.confidence"
local embedders = require "vlakern.models.alphafold.embedders"
local evoformer = require "vlakern.models.evoformer"
local seeded = require "vlakern.models.evoformer.seeded"
local structure = require "vlakern.models.alphafold.structure"
local templates = require "vlakern.models.alphafold.templates"
local weights = require "vlakern.weights"

local packing = {}

local TEMPLATE_WEIGHT = "evoformer.template_projection.weight"
local ERROR_WEIGHT = "predicted_aligned_error_head.logits.weight"

---@class alphafold.Model
---@field multimer boolean
---@field has_templates boolean whether the weights can use templates
---@field has_pae boolean whether they give PAE, pTM and ipTM
---@field dtype string of the Evoformer; all else runs in float32 at least
---@field device string
---@field parts table
---@overload fun(job: alphafold.Job, options: alphafold.Options?): alphafold.Result

---@param w vlakern.Weights from `evoformer.weights`
---@return table model
function packing.pack(w)
   if not (w:has "structure_module.initial_projection.weight" and w:has "input_embedder.linear_relpos.weight") then
      check.fail "these are not the weights of a whole AlphaFold as DeepMind publishes them, such as params_model_1.npz"
   end
   local wide = weights.open(w, {dtype = w.dtype == "float64" and "float64" or "float32"})
   local multimer = w:get("input_embedder.linear_relpos.weight", {"c_z", "relations"}):size(2)
      == embedders.MULTIMER_RELATIONS
   local main = evoformer.stack(w:under "evoformer", {opm_first = multimer})
   local extra = evoformer.stack(w:under "extra_msa_stack", {opm_first = multimer})
   local c_m, c_z, single = main.c_m, main.c_z, w:linear("evoformer.linear", "c_s", main.c_m)
   local parts = {main = main, extra = extra, wide = {dtype = wide.dtype, device = w.device}}
   parts.chemistry = vk.scope(atoms.chemistry, parts.wide)
   parts.embed_m, parts.embed_z = embedders.input(wide:under "input_embedder", c_m, c_z, multimer)
   parts.recycle_m, parts.recycle_z = embedders.recycling(wide:under "recycling_embedder", c_m, c_z)
   parts.embed_extra, parts.single = w:pack {w:linear("extra_msa_embedder.linear", extra.c_m, 25)}, wide:pack {single}
   if multimer or w:has(TEMPLATE_WEIGHT) then
      parts.templates, parts.template_width = templates.embedder(w, wide,
         {c_m = c_m, c_z = c_z, multimer = multimer, chemistry = parts.chemistry})
   end
   local fold, width = structure.module(wide:under "structure_module", #single.weight, c_z, multimer)
   parts.structure, parts.plddt = fold, confidence.plddt(wide:under "predicted_lddt_head", width)
   parts.aligned_error = w:has(ERROR_WEIGHT)
      and confidence.aligned_error(wide:under "predicted_aligned_error_head", c_z)
   parts.contacts = confidence.contacts(wide:under "aux_heads.distogram", c_z)
   return {multimer = multimer, has_templates = parts.templates ~= nil, has_pae = parts.aligned_error and true,
      dtype = w.dtype, device = w.device, parts = parts}
end

--- AlphaFold's own sizes, for `weights.random`.
---@param options {multimer: boolean?, templates: boolean?, blocks: integer?}
---@return table
function packing.sizes(options)
   ---@type table
   local template_widths = {c_m = 0, c_z = 64, pair_heads = 4, pair_head_width = 16, triangle = 64, pair_transition = 2}
   return {
      c_z = seeded.ALPHAFOLD.c_z, c_s = 384, template_heads = 4, template_head_width = 16,
      plddt_hidden = 128, torsion_hidden = 128,
      point_heads = 12, q_scalar = 192, v_scalar = 192, kv_scalar = 384, q_point = 144, v_point = 288, kv_point = 432,
      relations = options.multimer and embedders.MULTIMER_RELATIONS or 65,
      evoformer = seeded.sizes(seeded.ALPHAFOLD, check.count("blocks", options.blocks or 48, 1)),
      extra_msa_stack = seeded.sizes(seeded.ALPHAFOLD_EXTRA, math.min(options.blocks or 4, 4)),
      template_stack = seeded.sizes(template_widths, 2),
      [TEMPLATE_WEIGHT] = options.templates, [ERROR_WEIGHT] = true,
      ["structure_module.initial_projection.weight"] = true, ["input_embedder.linear_relpos.weight"] = true,
   }
end

return packing
