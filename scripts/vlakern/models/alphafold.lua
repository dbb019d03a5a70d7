-- AlphaFold 2 and AlphaFold-Multimer, from an alignment to atoms. Algorithm numbers are those of the supplement to
-- Jumper et al. 2021. This is algorithm 2; its parts are in the folder beside it.
local vk = require "vlakern"
local amino_acids = require "vlakern.formats.amino_acids"
local atoms = require "vlakern.models.alphafold.atoms"
local check = require "vlakern.check"
local confidence = require "vlakern.models.alphafold.confidence"
local evoformer = require "vlakern.models.evoformer"
local features = require "vlakern.models.alphafold.features"
local geometry = require "vlakern.models.alphafold.geometry"
local interfaces = require "vlakern.models.alphafold.interfaces"
local memory = require "vlakern.models.alphafold.memory"
local packing = require "vlakern.models.alphafold.packing"
local weights = require "vlakern.weights"

local nn = vk.nn
local alphafold = {read = require("vlakern.formats.job").read, write = require("vlakern.formats.structure").write}

---@class alphafold.Job
---@field chains string[] a sequence for each copy
---@field rows string[]? A3M rows over all the chains, of which the first is the chains joined
---@field templates alphafold.Template[][]? up to four for each chain
---@field guess {positions: vlakern.Tensor, mask: vlakern.Tensor}? atoms that the first pass takes as the last one's

---@alias alphafold.Watch fun(stage: string, t: vlakern.Tensor): vlakern.Tensor

---@class alphafold.Options
---@field clusters integer? 512, or 508 beside templates and in the multimer
---@field extra integer? 5120, or 2048 in the multimer
---@field recycles integer? 3, or 20 in the multimer
---@field tolerance number? stops once `change` is under it: 0, or 0.5 Å in the multimer
---@field stop_at_score number? stops once `ranking_confidence` is over it
---@field seed integer? given to `vk.seed`
---@field sample boolean? false takes the first rows, and masks nothing
---@field memory number? the bytes that it may take: what is left under the device's limit
---@field meanwhile fun()? called in each pass once the device has the trunk to work on
---@field on_pass fun(result: alphafold.Result)? its tensors last until it returns
---@field progress fun(done: integer, total: integer)? called after each block of a pass
---@field watch fun(stage: string, t: vlakern.Tensor)? shown each stage's tensor

---@class alphafold.Result
---@field chains string[]
---@field positions vlakern.Tensor [residues, 37, 3], in Å
---@field atom_mask vlakern.Tensor [residues, 37]
---@field plddt vlakern.Tensor [residues], from 0 to 100
---@field pae vlakern.Tensor? [residues, residues], in Å
---@field chain_tm vlakern.Tensor? [residues, chains]: a chain's expected terms of the TM-score, aligned on a residue
---@field in_pieces boolean whether memory was short
---@field contacts vlakern.Tensor [residues, residues]: the chance of under 8 Å
---@field mean_plddt number
---@field ptm number?
---@field iptm number?
---@field ranking_confidence number 0.8 ipTM + 0.2 pTM where there is an ipTM, else the mean pLDDT
---@field change number the root mean square change of the CA distances in this pass, in Å
---@field recycle integer the pass, from 0

--- The last z in the wide type, a piece of its rows at a time.
---@alias alphafold.Pairs {rows: (fun(part: vlakern.Part): vlakern.Tensor), cut: vlakern.Cut, residues: integer}

--- One job's run: what every pass reads, and in `last` what each hands on.
---@class alphafold.Run
---@field model alphafold.Model
---@field chains string[]
---@field inputs alphafold.Inputs
---@field templated alphafold.Templated?
---@field settings table
---@field cut vlakern.Cut
---@field watch alphafold.Watch
---@field after_block function
---@field last alphafold.Recycled

---@class alphafold.Recycled
---@field first_row vlakern.Tensor
---@field z vlakern.Tensor
---@field pseudo_beta vlakern.Tensor
---@field distances vlakern.Tensor
---@field placed vlakern.Tensor? the residues that a guess has

--- Lines 5 to 16: the pair representation, through the templates and the extra-MSA stack.
---@param run alphafold.Run
---@param extra_rows vlakern.Tensor
---@return vlakern.Tensor
local function embed_pairs(run, extra_rows)
   local parts, inputs, dtype, cut = run.model.parts, run.inputs, run.model.dtype, run.cut
   local s = {}
   s.z = vk.scope(function()
      local z = cut:join(#inputs.types, function(part)
         local wide = parts.recycle_z(parts.embed_z(inputs, part), run.last, part)
         return cut.count > 1 and wide:to(dtype) or wide
      end)
      run.last.z:free()
      local update = run.templated and run.templated.update(z)
      if update then cut:each(#z, function(part) part(z):add_(run.watch("template_update", update(part))) end) end
      return run.watch("embedded_z", z):to(dtype)
   end)
   -- With no row left for it, the stack runs on one that is masked: its biases still reach z.
   local rows = #extra_rows > 0 and extra_rows or inputs.chain:narrow(1, 1, 1)
   s.msa_mask = #extra_rows == 0 and vk.zeros({1, #s.z}, parts.wide) or nil
   s.m = vk.scope(function()
      local extra_feat = features.own(inputs.msa[rows], inputs.deletions[rows], dtype)
      return nn.linear(run.watch("extra_feat", extra_feat), parts.embed_extra)
   end)
   parts.extra:advance(s, run.after_block, cut)
   return run.watch("z_after_extra", s.z)
end

--- Lines 4 to 18: m's first row and z, after the main stack.
---@param run alphafold.Run
---@return vlakern.Tensor, vlakern.Tensor
local function run_trunk(run)
   local parts, templated = run.model.parts, run.templated
   local msa_feat, extra_rows = vk.scope(features.draw, run.inputs, run.settings, run.model.multimer)
   local s = {z = vk.scope(embed_pairs, run, extra_rows)}
   s.m, s.msa_mask = vk.scope(function()
      local m = parts.embed_m(run.inputs, run.watch("msa_feat", msa_feat))
      m[1]:add_(parts.recycle_m(run.last.first_row))
      m = run.watch("embedded_m", m):to(run.model.dtype)
      if not (templated and templated.rows) then return m end
      local rows = run.watch("template_rows", templated.rows):to(m:dtype())
      return vk.cat({m, rows}, 1), templated.mask:pad({0, 0, #m, 0}, {value = 1})
   end)
   msa_feat:free()
   parts.main:advance(s, run.after_block, run.cut)
   return run.watch("m", s.m)[1]:to(parts.wide):clone(), run.watch("z", s.z)
end

--- One pass. It waits for the device once, for its scores.
---@param run alphafold.Run
---@return alphafold.Result, alphafold.Recycled
local function run_pass(run)
   local parts, types, watch = run.model.parts, run.inputs.types, run.watch
   local first_row, z = vk.scope(run_trunk, run)
   -- The GPU's queue holds only so many launches, and those that follow are short.
   if run.settings.meanwhile then check.call_back(run.settings.meanwhile) end
   local single = watch("single", nn.linear(first_row, parts.single))
   local wide_z = {cut = run.cut, residues = #z}
   wide_z.rows = run.cut:derived(function(part) return part(z):to(parts.wide) end)
   local backbone = vk.scope(parts.structure, single, wide_z, watch)
   local positions, mask = atoms.place(parts.chemistry, types, watch("frames", backbone.frames),
      watch("torsions", backbone.torsions))
   local distances = geometry.squared_distances(positions:select(2, amino_acids.ATOM_PLACES.CA)):sqrt_()
   local result = {chains = run.chains, positions = positions, atom_mask = mask:contiguous(),
      plddt = parts.plddt(backbone.s, watch), contacts = vk.scope(parts.contacts, wide_z),
      in_pieces = run.cut.count > 1}
   local scores = {result.plddt:mean(), (distances - run.last.distances):square_():mean():sqrt_(), positions:sum()}
   if parts.aligned_error then
      local pae, tm = vk.scope(parts.aligned_error, wide_z)
      result.pae, scores[4], scores[5], result.chain_tm = pae, confidence.tm_scores(tm, run.inputs.chain, #run.chains)
   end
   local numbers = vk.stack(scores, 1):totable()
   for _, number in ipairs(numbers) do
      if number - number ~= 0 then
         local advice = z:dtype() == "float16" and ", or use bfloat16" or ""
         check.fail("the result is not finite: check the weights%s", advice)
      end
   end
   result.mean_plddt, result.change, result.ptm, result.iptm = numbers[1], numbers[2], numbers[4], numbers[5]
   result.ranking_confidence = result.iptm and 0.8 * result.iptm + 0.2 * result.ptm or result.mean_plddt
   local pseudo_beta = atoms.pseudo_beta(types, positions)
   return result, {first_row = first_row, z = z, pseudo_beta = pseudo_beta, distances = distances}
end

--- The options, checked, with ColabFold's defaults.
---@param model alphafold.Model
---@param job alphafold.Job
---@param options alphafold.Options?
---@return table
local function settings_of(model, job, options)
   local given = check.options(options, {clusters = "integer", extra = "integer", recycles = "integer",
      tolerance = "number", stop_at_score = "number", seed = "integer", sample = "boolean", on_pass = "callable",
      progress = "callable", watch = "callable", meanwhile = "callable", memory = "number"})
   local multimer, beside_templates = model.multimer, model.multimer or model.has_templates and job.templates
   return setmetatable({
      clusters = check.count("clusters", given.clusters or beside_templates and 508 or 512, 1),
      extra = check.count("extra", given.extra or multimer and 2048 or 5120, 0),
      recycles = check.count("recycles", given.recycles or multimer and 20 or 3, 0),
      tolerance = check.range("tolerance", given.tolerance, 0, math.huge) or multimer and 0.5 or 0,
      stop_at_score = given.stop_at_score or math.huge, sample = given.sample ~= false,
   }, {__index = given})
end

--- What the first pass takes from the one before: zeros, but for the atoms of a guess. CA stands in for a missing CB.
---@param parts table
---@param types vlakern.Tensor
---@param guess {positions: vlakern.Tensor, mask: vlakern.Tensor}?
---@return alphafold.Recycled
local function before_the_first(parts, types, guess)
   local function zeros(...) return vk.zeros({...}, parts.wide) end
   local last = {first_row = zeros(parts.main.c_m), z = zeros(1, 1, parts.main.c_z), pseudo_beta = zeros(1, 3),
      distances = zeros()}
   if not guess then return last end
   local sizes = {#types, #amino_acids.ATOMS}
   local present = check.shape("the guess's mask", check.type("job.guess", guess, "table").mask, sizes):to(parts.wide)
   local given = check.shape("the guess's positions", guess.positions, {sizes[1], sizes[2], 3}):to(parts.wide)
   local ca = given:narrow(2, amino_acids.ATOM_PLACES.CA, 1)
   last.pseudo_beta = atoms.pseudo_beta(types, vk.where(present:unsqueeze(3):ne(0), given, ca))
   last.placed = present:select(2, amino_acids.ATOM_PLACES.CA):ne(0)
   return last
end

--- Algorithm 30: passes, each of which starts from the one before.
---@param model alphafold.Model
---@param job alphafold.Job
---@param options alphafold.Options?
---@return alphafold.Result
local function fold(model, job, options)
   local parts, settings, done = model.parts, settings_of(model, check.type("job", job, "table"), options), 0
   local stats = vk.memory.stats {device = model.device}
   local inputs = vk.scope(features.inputs, job, model.multimer, model.device)
   local cut = memory.cut_for(model, job, settings, settings.memory or stats.limit - stats.live)
   local run = {model = model, chains = job.chains, inputs = inputs, settings = settings, cut = cut,
      templated = parts.templates and vk.scope(parts.templates, job, inputs, cut),
      last = vk.scope(before_the_first, parts, inputs.types, job.guess)}
   function run.watch(stage, t)
      if settings.watch then check.call_back(settings.watch, stage, t) end
      return t
   end
   function run.after_block()
      done = done % (parts.extra.blocks + parts.main.blocks) + 1
      if settings.progress then settings.progress(done, parts.extra.blocks + parts.main.blocks) end
   end
   if settings.seed then vk.seed(settings.seed) end
   local recycle = 0
   while true do
      local result, last = vk.scope(run_pass, run)
      result.recycle = recycle
      if settings.on_pass then check.call_back(settings.on_pass, result) end
      local settled = recycle > 0 and result.change < settings.tolerance
      local good_enough = result.ranking_confidence > settings.stop_at_score
      if recycle == settings.recycles or settled or good_enough then return result end
      for _, spent in ipairs {result, run.last} do
         for _, value in pairs(spent) do
            if vk.is_tensor(value) then value:free() end
         end
      end
      run.last, recycle = last, recycle + 1
   end
end

local Model = {__name = "alphafold.Model", __call = check.named("vlakern.alphafold", fold, true)}

--- Packs one of DeepMind's models: a monomer, its `_ptm` version or a `multimer_v3`. `dtype` is the Evoformer's:
--- bfloat16 on CUDA and float32 on the CPU unless given. Call it as `model(job, options)`.
--- ```lua fragment
--- local alphafold = require "vlakern.models.alphafold"
--- local model = alphafold.load "params_model_3_ptm.npz"
--- print(model(alphafold.read "protein.a3m", {recycles = 1}).mean_plddt)
--- ```
---@param source string|table|vlakern.Weights as for `weights.open`
---@param options {dtype: string?, device: string?}?
---@return alphafold.Model
function alphafold.load(source, options)
   options = check.options(options, {dtype = "string", device = "string"})
   -- Packing is mostly transposing, which the GPU does sooner.
   if type(source) == "string" then source = vk.load(source, {device = options.device}) end
   return setmetatable(packing.pack(evoformer.weights(source, options)), Model)
end

--- A model at AlphaFold's widths, with weights drawn from `vk.seed`'s stream. Its structures mean nothing.
--- ```lua
--- local model = require("vlakern.models.alphafold").random {blocks = 1}
--- print(model({chains = {"MKVLA"}}, {recycles = 0}).positions:shape())  --> [5, 37, 3]
--- ```
---@param options {multimer: boolean?, templates: boolean?, blocks: integer?, dtype: string?, device: string?}?
---@return alphafold.Model
function alphafold.random(options)
   options = check.options(options,
      {multimer = "boolean", templates = "boolean", blocks = "integer", dtype = "string", device = "string"})
   local drawn = weights.random(packing.sizes(options), {dtype = options.dtype, device = options.device})
   local model = alphafold.load(drawn)
   for _, t in pairs(drawn:tensors()) do t:free() end
   return model
end

--- A complex's scores for each pair of chains, in the order AB, AC, BC.
--- ```lua
--- local alphafold = require "vlakern.models.alphafold"
--- local result = alphafold.random {multimer = true, blocks = 1}({chains = {"MKVLA", "GWE"}}, {recycles = 0})
--- for _, pair in ipairs(alphafold.interfaces(result)) do print(pair.first, pair.second, pair.iptm, pair.pae) end
--- ```
---@param result alphafold.Result
---@return alphafold.Interface[]
function alphafold.interfaces(result) return interfaces(result) end

return check.publish(alphafold, "vlakern.alphafold")
