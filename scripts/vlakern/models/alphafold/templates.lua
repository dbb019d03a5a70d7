-- Templates: what they add to z (algorithms 2, 16 and 17, or the multimer's), and the rows that they add to m.
local vk = require "vlakern"
local amino_acids = require "vlakern.formats.amino_acids"
local atoms = require "vlakern.models.alphafold.atoms"
local check = require "vlakern.check"
local evoformer = require "vlakern.models.evoformer"
local features = require "vlakern.models.alphafold.features"
local geometry = require "vlakern.models.alphafold.geometry"

local nn = vk.nn
local templates = {}

local SLOTS, TYPES, BINS, LAST_EDGE, PAIR_FEATURES = 4, 22, 39, 50.75, 88
templates.SLOTS = SLOTS
local SINGLE_TEMPLATE = "evoformer.template_embedding.single_template_embedding"
local PLACE, ATOMS = amino_acids.ATOM_PLACES, #amino_acids.ATOMS

---@class alphafold.Template
---@field sequence string its letter at each of the chain's residues, or "-"
---@field positions vlakern.Tensor [residues, 37, 3]
---@field mask vlakern.Tensor [residues, 37]

---@alias alphafold.Slot {types: vlakern.Tensor, positions: vlakern.Tensor, mask: vlakern.Tensor}

--- Each chain's k-th template, joined. A chain with none has alanines without atoms.
---@param job alphafold.Job
---@param k integer
---@param place {dtype: string, device: string}
---@return alphafold.Slot
---@return boolean filled whether any chain has one
local function join(job, k, place)
   local letters, positions, masks, filled = {}, {}, {}, false
   for i, chain in ipairs(job.chains) do
      local own = k <= SLOTS and check.type("a chain's templates", (job.templates or {})[i] or {}, "table")[k]
      filled = filled or own and true or false
      own = own and check.type("a template", own, "table") or {sequence = ("A"):rep(#chain),
         positions = vk.zeros({#chain, ATOMS, 3}, place), mask = vk.zeros({#chain, ATOMS}, place)}
      letters[i] = check.type("a template's sequence", own.sequence, "string")
      if #letters[i] ~= #chain or letters[i]:find "[^A-Z-]" then
         check.fail("a template's sequence must be %d capitals or gaps, got %s", #chain, check.describe(letters[i]))
      end
      positions[i] = check.shape("a template's positions", own.positions, {#chain, ATOMS, 3}):to(place)
      masks[i] = check.shape("a template's mask", own.mask, {#chain, ATOMS}):to(place)
   end
   local mask = vk.cat(masks, 1)
   return {types = features.types(table.concat(letters), place.device), mask = mask,
      positions = vk.where(mask:unsqueeze(3):ne(0), vk.cat(positions, 1), 0)}, filled
end

--- The slots that hold a template, and an empty one.
---@return alphafold.Slot[], alphafold.Slot
local function slots_of(job, place)
   local slots = {}
   while true do
      local slot, filled = join(job, #slots + 1, place)
      if not filled then return slots, slot end
      slots[#slots + 1] = slot
   end
end

--- Distance bins, the pseudo-β mask, the types of j and i, the direction of j from i, and the backbone's mask.
---@param slot alphafold.Slot
---@param part vlakern.Part
---@param chain vlakern.Tensor? the multimer's; the monomer has no directions, and one mask over all features
---@return vlakern.Tensor
local function pair_features(slot, part, chain)
   local rows, count, like = #part(slot.types), #slot.types, {dtype = slot.mask:dtype(), device = slot.mask:device()}
   local same_chain = chain and part(chain):unsqueeze(2):eq(chain) or 1
   local function of_pairs(mask) return (part(mask):unsqueeze(2) * mask * same_chain):unsqueeze(3) end
   local beta = of_pairs(atoms.pseudo_beta(slot.types, slot.mask))
   local backbone = of_pairs(slot.mask:narrow(2, PLACE.N, 3):amin(2))
   local bins = geometry.distance_bins(atoms.pseudo_beta(slot.types, slot.positions), part, BINS, LAST_EDGE)
      :one_hot(1 + BINS, {dtype = like.dtype}):narrow(-1, 2, BINS)
   local types = slot.types:one_hot(TYPES, {dtype = like.dtype}):expand {count, count, TYPES}
   local of_j, of_i = part(types), part(types:transpose(1, 2))
   if not chain then
      return vk.cat({bins, beta, of_j, of_i, vk.zeros({rows, count, 3}, like), backbone}, -1):mul_(backbone)
   end
   local n, ca, c = part(slot.positions):narrow(2, PLACE.N, 3):unbind(2)
   local offsets = slot.positions:select(2, PLACE.CA) - ca:unsqueeze(2)
   local direction = geometry.unit(offsets:matmul(geometry.axes(c - ca, n - ca):transpose(2, 3)))
   return vk.cat({bins * beta, beta, of_j, of_i, direction * backbone, backbone}, -1)
end

--- A template's row of m, before its embedding, and that row's mask.
---@param chemistry alphafold.Chemistry
---@param slot alphafold.Slot
---@param multimer boolean
---@return vlakern.Tensor, vlakern.Tensor
local function angle_features(chemistry, slot, multimer)
   local torsions, mask = atoms.measure(chemistry, slot.types, slot.positions, slot.mask)
   local types = slot.types:one_hot(TYPES, {dtype = mask:dtype()})
   if multimer then
      local chis = (torsions * mask:unsqueeze(3)):narrow(2, 4, 4):transpose(2, 3)
      return vk.cat({types, chis:flatten(2), mask:narrow(2, 4, 4)}, -1), mask:select(2, 4)
   end
   local mirrored = torsions * chemistry.mirror[slot.types]:unsqueeze(3)
   return vk.cat({types, torsions:flatten(2), mirrored:flatten(2), mask}, -1), mask:select(2, 3)
end

--- From z, its update by pieces.
---@alias alphafold.TemplateUpdate fun(z: vlakern.Tensor): fun(part: vlakern.Part): vlakern.Tensor

--- It gives that function, and then the tensors that this holds, which must outlive the scope.
---@alias alphafold.PairEmbedder fun(slots: alphafold.Slot[], empty: alphafold.Slot, chain: vlakern.Tensor, cut): ...

---@param stack evoformer.Stack
---@param cut vlakern.Cut
---@param residues integer
---@param embedded fun(part: vlakern.Part): vlakern.Tensor
---@return vlakern.Tensor
local function through(stack, cut, residues, embedded)
   local s = {z = cut:join(residues, function(part) return embedded(part):to(stack.dtype) end)}
   stack:advance(s, nil, cut)
   return s.z
end

--- Algorithms 16 and 17. The stack does not see z, so it runs once for a job.
---@param w vlakern.Weights
---@param wide vlakern.Weights
---@param c_z integer
---@return alphafold.PairEmbedder
---@return integer width
local function monomer_pairs(w, wide, c_z)
   local own, attention = w:under(SINGLE_TEMPLATE), w:under "evoformer.template_embedding.attention"
   local stack = evoformer.pair_stack(w:under "template_stack", {attention_first = true})
   local embed = wide:pack {own:linear("embedding2d", stack.c_z, PAIR_FEATURES)}
   local heads = {table.unpack(attention:get("query_w", {c_z, "template_heads", "template_head_width"}):shape(), 2)}
   local function into_heads(name, inputs)
      return {weight = attention:get(name, {inputs, heads[1], heads[2]}):flatten(2):t(), bias = false}
   end
   local project = w:pack {into_heads("query_w", c_z)}
   local keys = w:pack {into_heads("key_w", stack.c_z), into_heads("value_w", stack.c_z),
      norm = own:norm("output_layer_norm", stack.c_z)}
   local out = w:pack {{weight = attention:get("output_w", {heads[1], heads[2], c_z}):flatten(1, 2):t(),
      bias = attention:get("output_b", {c_z})}}
   return function(slots, _, chain, cut)
      local t = vk.empty({#slots, #chain, #chain, stack.c_z}, {dtype = stack.dtype, device = w.device})
      for i, slot in ipairs(slots) do
         vk.scope(function()
            t[i] = through(stack, cut, #chain, function(part) return nn.linear(pair_features(slot, part), embed) end)
         end)
      end
      -- One query and a few keys for each pair would leave a fused kernel's tiles empty.
      return function(z)
         return function(part)
            local q, k, v = nn.linear(part(z):to(w.dtype), project):unflatten(-1, heads), nn.linear(part(t, 2), keys)
            local scores = (k:unflatten(-1, heads) * q:to(wide.dtype)):sum(-1, {keepdim = true}) / math.sqrt(q:size(-1))
            return nn.linear((scores:softmax(1) * v:unflatten(-1, heads)):sum(1):flatten(-2):to(w.dtype), out)
         end
      end, t
   end, stack.c_z
end

--- The multimer's stack also takes z, in every pass. Its empty slots are alike, and run as one.
---@param w vlakern.Weights
---@param wide vlakern.Weights
---@param c_z integer
---@return alphafold.PairEmbedder
---@return integer width
local function multimer_pairs(w, wide, c_z)
   local own, stack = w:under(SINGLE_TEMPLATE), evoformer.pair_stack(w:under "template_stack")
   local c_t, columns, biases = stack.c_z, {}, {}
   for i, width in ipairs {BINS, 1, TYPES, TYPES, 1, 1, 1, 1} do
      local part = own:linear("template_pair_embedding_" .. i - 1, c_t, width)
      columns[i], biases[i] = part.weight, part.bias
   end
   local embed = wide:pack {{weight = vk.cat(columns, 2), bias = vk.stack(biases, 1):to(wide.dtype):sum(1)}}
   local query = w:pack {norm = own:norm("query_embedding_norm", c_z),
      own:linear("template_pair_embedding_8", c_t, c_z)}
   local output_norm = wide:under(SINGLE_TEMPLATE):layer_norm("output_layer_norm", c_t)
   local out = w:pack {w:linear("evoformer.template_embedding.output_linear", c_z, c_t)}
   return function(slots, empty, chain, cut)
      local each = {}
      for i = 1, math.min(#slots + 1, SLOTS) do
         each[i] = cut:derived(function(part)
            return nn.linear(pair_features(slots[i] or empty, part, chain), embed):to(w.dtype)
         end)
      end
      return function(z)
         local narrow, mean = z:to(w.dtype), nil
         for i, embedded in ipairs(each) do
            mean = vk.scope(function()
               local t = through(stack, cut, #z, function(part)
                  return nn.linear(part(narrow), query, {residual = embedded(part)})
               end)
               local function share(part)
                  return output_norm(part(t)):to(wide.dtype):mul_((slots[i] and 1 or SLOTS - #slots) / SLOTS)
               end
               if not mean then return cut:join(#z, share) end
               cut:each(#z, function(part) part(mean):add_(share(part)) end)
               return mean
            end)
         end
         return function(part) return nn.linear(part(mean):relu_():to(w.dtype), out) end
      end, {each, slots, empty}
   end, c_t
end

---@class alphafold.Templated
---@field update alphafold.TemplateUpdate
---@field rows vlakern.Tensor? [templates, residues, c_m]; a row that its mask hides whole would change nothing
---@field mask vlakern.Tensor?

--- Packs the template embedders. The result prepares a job's templates, or gives nil where they would add nothing.
---@param w vlakern.Weights in the trunk's type
---@param wide vlakern.Weights
---@param model {c_m: integer, c_z: integer, multimer: boolean, chemistry: alphafold.Chemistry}
---@return fun(job: alphafold.Job, inputs: alphafold.Inputs, cut: vlakern.Cut): alphafold.Templated?
---@return integer width of a template's pairs
function templates.embedder(w, wide, model)
   local multimer, c_m = model.multimer, model.c_m
   local of_pairs, width = (multimer and multimer_pairs or monomer_pairs)(w, wide, model.c_z)
   local up = wide:pack {w:linear("evoformer.template_single_embedding", c_m, multimer and 34 or 57), act = "relu"}
   local down = wide:pack {w:linear("evoformer.template_projection", c_m, c_m)}
   return function(job, inputs, cut)
      if not (multimer or job.templates) then return nil end
      check.type("job.templates", job.templates or {}, "table")
      local slots, empty = slots_of(job, {dtype = wide.dtype, device = w.device})
      -- Where ColabFold looks for templates and finds none, it gives a monomer model an empty one.
      if not multimer and #slots == 0 then slots[1] = empty end
      local templated, rows, masks = {}, {}, {}
      templated.update, templated.held = of_pairs(slots, empty, inputs.chain, cut)
      for i, slot in ipairs(slots) do rows[i], masks[i] = angle_features(model.chemistry, slot, multimer) end
      if rows[1] then templated.rows, templated.mask = nn.mlp(vk.stack(rows, 1), up, down), vk.stack(masks, 1) end
      return templated
   end, width
end

return templates
