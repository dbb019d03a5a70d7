-- The model as a script uses it: its options, its files, its errors and its memory.
local lu = require "luaunit"
local vk = require "vlakern"
local alphafold = require "vlakern.models.alphafold"
local internal = require "vlakern.internal"
local support = require "tests.support"
local weights = require "vlakern.weights"

local tests = {}

local DATA, ROOT = "tests/data/alphafold/", "alphafold/alphafold_iteration/"

local function monomer(device) return alphafold.load(DATA .. "monomer.npz", {device = device}) end
local function letters() return alphafold.read(DATA .. "letters.a3m") end

support.on_devices(tests, "a_seed_decides_every_pass", function(device)
   local model, job = monomer(device), letters()
   local function drawn(seed)
      local passes = {}
      local result = model(job, {clusters = 4, recycles = 1, seed = seed, watch = function(stage, t)
         if stage == "msa_feat" then passes[#passes + 1] = t:bytes() end
      end})
      lu.assertNotEquals(passes[1], passes[2])
      return result.positions:bytes()
   end
   lu.assertEquals(drawn(1), drawn(1))
   lu.assertNotEquals(drawn(1), drawn(2))
end)

function tests.test_passes_stop_early()
   local model, job, changes = monomer(), letters(), {}
   local function last(options)
      options.sample = false
      return model(job, options).recycle
   end
   lu.assertEquals(last {on_pass = function(result) changes[result.recycle] = result.change end}, 3)
   lu.assertTrue(changes[2] < changes[1])
   lu.assertEquals(last {tolerance = (changes[1] + changes[2]) / 2}, 2)
   lu.assertEquals({last {tolerance = 1e9}, last {stop_at_score = 0}, last {stop_at_score = 100}}, {1, 0, 3})
end

-- Against the lengths of Engh and Huber, which do not come from the model's own table.
support.on_devices(tests, "bonds_have_their_ideal_lengths", function(device)
   local job, place = letters(), require("vlakern.formats.amino_acids").ATOM_PLACES
   local positions, checked = monomer(device)(job, {recycles = 0}).positions:to "cpu", 0
   for _, bond in ipairs {{"[^XG]", "N", "CA", 1.459}, {"[^XG]", "CA", "C", 1.525}, {"[^X]", "C", "O", 1.231},
      {"[^XG]", "CA", "CB", 1.533}, {"C", "CB", "SG", 1.808}, {"M", "SD", "CE", 1.803}, {"K", "CE", "NZ", 1.489},
      {"R", "CZ", "NH2", 1.326}, {"Y", "CZ", "OH", 1.376}, {"W", "CZ3", "CH2", 1.400}, {"E", "CD", "OE2", 1.249}} do
      for i in job.chains[1]:gmatch("()" .. bond[1]) do
         local length = (positions[i][place[bond[2]]] - positions[i][place[bond[3]]]):norm():item()
         lu.assertAlmostEquals(length, bond[4], 0.015, ("%s-%s of residue %d"):format(bond[2], bond[3], i))
         checked = checked + 1
      end
   end
   lu.assertTrue(checked > 130)
end)

function tests.test_a_monomer_model_folds_a_complex_with_a_gap()
   local model = monomer()
   local function pairs_of(chains)
      local z
      local result = model({chains = chains}, {recycles = 0, sample = false, watch = function(stage, t)
         if stage == "embedded_z" then z = t:clone():keep() end
      end})
      return z, result.iptm
   end
   local apart, iptm = pairs_of {"AA", "AA"}
   local joined, none = pairs_of {("A"):rep(40)}
   support.assert_equal(apart[{2, 3}], joined[{1, 40}])
   support.assert_equal(apart[{3, 4}], joined[{1, 2}])
   lu.assertEquals({math.type(iptm), none}, {"float"})
end

support.on_devices(tests, "one_residue_and_every_type", function(device)
   for _, dtype in ipairs(support.floats) do
      for _, name in ipairs {"monomer", "multimer"} do
         local result = alphafold.load(DATA .. name .. ".npz", {device = device, dtype = dtype})({chains = {"G"}},
            {recycles = 1})
         lu.assertEquals({result.atom_mask:sum():item(), result.positions:dtype(), result.iptm},
            {4, dtype == "float64" and dtype or "float32"})
      end
   end
end)

support.on_devices(tests, "memory_is_flat_over_passes", function(device)
   local model, job, live = alphafold.load(DATA .. "multimer.npz", {device = device}), letters(), {}
   support.assert_no_leak(function()
      model(job, {recycles = 4, tolerance = 0, on_pass = function(result)
         live[result.recycle] = vk.memory.stats {device = device}.live
      end})
   end)
   lu.assertEquals(live[4], live[1])
end)

function tests.test_bad_jobs_are_named()
   local model = alphafold.load(DATA .. "multimer.npz")
   local function refused(text, ...) support.assert_raises("vlakern.alphafold: " .. text, model, ...) end
   refused("job must be a table", "MKV")
   refused("job.chains must list at least one sequence", {chains = {}})
   refused("chain 2 must be a sequence in capitals, got 'mkv'", {chains = {"MKV", "mkv"}})
   refused("the first row must be the chains joined", {chains = {"MKV"}, rows = {"MKA"}})
   refused("row 2 must have 3 capitals or gaps, got 'MK'", {chains = {"MKV"}, rows = {"MKV", "MK", "MKVA"}})
   refused("row 3 must have 3 capitals or gaps, got 'M.V'", {chains = {"MKV"}, rows = {"MKV", "MKV", "M.V"}})
   refused("a template's positions must be [3, 37, 3]",
      {chains = {"MKV"}, templates = {{{sequence = "MKV", positions = vk.ones {3, 14, 3}}}}})
   refused("clusters must be at least 1", {chains = {"MKV"}}, {clusters = 0})
end

function tests.test_bad_weights_are_named()
   local function changed(name, array)
      local arrays = vk.load(DATA .. "monomer.npz")
      arrays[ROOT .. name] = array and array(arrays[ROOT .. name])
      return arrays
   end
   support.assert_raises("of a whole AlphaFold", alphafold.load, "tests/data/evoformer/tiny.weights.npz")
   support.assert_raises("no " .. ROOT .. "structure_module/pair_layer_norm//offset", alphafold.load,
      changed "structure_module/pair_layer_norm//offset")
   support.assert_raises("got [30, 29] from " .. ROOT .. "predicted_lddt_head/act_1//weights", alphafold.load,
      changed("predicted_lddt_head/act_1//weights", function(t) return t[{{2, -1}}] end))
   local broken = alphafold.load(changed("evoformer/left_single//bias", function(t) return t / 0 end))
   support.assert_raises("the result is not finite", broken, {chains = {"MKV"}})
end

for _, name in ipairs {"model_1", "model_1_ptm", "model_3_ptm", "model_1_multimer_v3"} do
   support.on_devices(tests, "the_published_layout_of_" .. name, function(device)
      local path = support.temporary "params.npz"
      vk.scope(function()
         local arrays = {}
         for key, shape in pairs(internal.json_decode(support.read(support.case "fold/layouts.json"))[name]) do
            arrays[key] = vk.rand(shape, {device = device}):sub_(0.5):mul_(0.1):add_(key:find "scale$" and 1 or 0)
         end
         vk.save(path, arrays)
      end)
      vk.scope(function()
         local w = weights.open(path, {device = device})
         local model = alphafold.load(w)
         lu.assertEquals(w:unused(), {ROOT .. "experimentally_resolved_head/logits//bias",
            ROOT .. "experimentally_resolved_head/logits//weights", ROOT .. "masked_msa_head/logits//bias",
            ROOT .. "masked_msa_head/logits//weights"})
         lu.assertEquals({model.multimer, model.has_templates, model.has_pae, model.parts.main.blocks},
            {name:find "multimer" ~= nil, name ~= "model_3_ptm", name ~= "model_1", 48})
         local template = {sequence = "MK-", positions = vk.randn {3, 37, 3}, mask = vk.ones {3, 37}}
         local result = model({chains = {"MKV", "GW"}, rows = {"MKVGW", "MRV-W", "-KIGF"}, templates = {{template}}},
            {recycles = 0, clusters = 2})
         lu.assertEquals({result.atom_mask:sum():item(), result.pae and #result.pae}, {42, model.has_pae and 5 or nil})
      end)
      os.remove(path)
      collectgarbage()
   end)
end

function tests.test_trained_weights_fold_a_real_protein()
   local folder = os.getenv "VLAKERN_ALPHAFOLD"
   if not folder or folder == "" then support.skip "VLAKERN_ALPHAFOLD does not name the trained weights' folder" end
   local own = os.getenv "VLAKERN_ALIGNMENT"
   local job = alphafold.read(own or support.case "public/alignments/6KWC.a3m")
   local result = alphafold.load(folder .. "/params_model_3_ptm.npz")(job, {clusters = 128, extra = 1024, seed = 0})
   lu.assertTrue(result.mean_plddt > 80, "the mean pLDDT is " .. result.mean_plddt)
end

return tests
