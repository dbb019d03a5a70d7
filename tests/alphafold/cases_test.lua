-- The whole model against DeepMind's code, stage by stage.
local lu = require "luaunit"
local vk = require "vlakern"
local alphafold = require "vlakern.models.alphafold"
local assert_within = require("tests.evoformer.support").assert_within
local features = require "vlakern.models.alphafold.features"
local support = require "tests.support"
local templates = require "vlakern.formats.templates"

local tests = {}

-- Weights, alignment, centres, extra rows, recycles, and each chain's templates.
local CASES = {
   monomer = {"monomer", "../public/alignments/short", 12, 20, 3},
   letters = {"monomer", "letters", 8, 14, 1},
   alone = {"monomer", "alone", 8, 14, 1},
   templated = {"templated", "letters", 8, 14, 1, {{"whole", "partial"}}},
   ["templated-none"] = {"templated", "letters", 8, 14, 1},
   ["templated-mock"] = {"templated", "letters", 8, 14, 1, {{}}},
   multimer = {"multimer", "multimer", 10, 9, 2},
   ["multimer-templated"] = {"multimer", "multimer", 10, 9, 2, {{"small"}, {"small"}, {"whole"}}},
   homomer = {"multimer", "homomer", 10, 9, 1},
}

local function own(name) return "tests/data/alphafold/" .. name end
local function shared(name) return support.case("fold/" .. name) end

local function job_of(case, path)
   local job = alphafold.read(path(case[2] .. ".a3m"))
   if case[1] ~= "multimer" then job.rows = require("vlakern.formats.alignment").read(path(case[2] .. ".a3m")).rows end
   job.templates = case[6] and {}
   for chain, names in ipairs(case[6] or {}) do
      job.templates[chain] = {}
      for i, name in ipairs(names) do
         local folder = support.temporary(name .. ".cif", support.read(path(name .. ".cif"))):match "^(.*)/"
         job.templates[chain][i] = assert(templates.find(folder, {job.chains[chain]})[1][1])
      end
   end
   return job
end

local function settings_of(case)
   return {clusters = case[3], extra = case[4], recycles = case[5], tolerance = 0, sample = false}
end

local function assert_number(got, expected, bound, label)
   lu.assertEquals(got == nil, expected == nil, label)
   if not got then return end
   print(("%s: %.1e"):format(label, math.abs(got - expected:item())))
   lu.assertAlmostEquals(got, expected:item(), bound, label)
end

-- The case has every layer's frames and torsions, and rows of m for templates, empty or not.
local function check_stage(stage, t, expected, layer, label)
   local function check(got, wanted)
      if wanted then assert_within(got, wanted:narrow(1, 1, #got), 1e-4, label .. stage) end
   end
   local function last(name) return expected(name) and expected(name)[-1] end
   if stage == "frames" then
      check(t[{{}, {1, 3}, {1, 3}}], last "rotations")
      check(t[{{}, {1, 3}, 4}], last "translations")
   elseif stage == "torsions" then
      check(t, last "torsions")
   elseif stage == "ipa" or stage == "act" then
      check(t, expected(stage) and expected(stage)[layer])
   elseif stage ~= "template_rows" then
      check(expected(stage) and t:narrow(1, 1, math.min(#t, #expected(stage))), expected(stage))
   end
end

local function check_float32(name, path, device)
   local case, answers = CASES[name], vk.load(path(name .. ".expected.safetensors"), {device = "cpu"})
   local settings, pass, seen = settings_of(case), 0, {}
   local function label() return ("%s %s pass %d "):format(name, device, pass) end
   local function expected(key) return answers["pass" .. pass .. "." .. key] or key:find "_feat$" and answers[key] end
   function settings.watch(stage, t)
      seen[stage] = (seen[stage] or 0) + 1
      check_stage(stage, t, expected, seen[stage], label())
   end
   function settings.on_pass(result)
      lu.assertEquals({result.recycle, seen.ipa, seen.z, seen.frames}, {pass, 8, 1, 1})
      if expected "change" then
         support.assert_close(result.change, expected "change":reshape {}, 1e-4)
         assert_within(result.plddt, expected "plddt", 1e-4, label() .. "plddt")
         assert_number(result.ptm, expected "ptm", 1e-4, label() .. "ptm")
      end
      pass, seen = pass + 1, {}
   end
   local model = alphafold.load(path(case[1] .. ".npz"), {dtype = "float32", device = device})
   local result = model(job_of(case, path), settings)
   lu.assertEquals(pass, case[5] + 1)
   support.assert_equal(result.atom_mask, answers.atom_mask)
   for _, key in ipairs {"positions", "plddt", "pae", "contacts"} do
      assert_within(result[key], answers[key], 1e-4, ("%s %s float32 %s"):format(name, device, key))
   end
   for _, key in ipairs {"ptm", "iptm"} do
      assert_number(result[key], answers[key], 1e-4, ("%s %s float32 %s"):format(name, device, key))
   end
   support.assert_close(result.ranking_confidence, answers.ranking_confidence:reshape {}, 1e-4)
end

local function check_bfloat16(name, path, device)
   local case, answers = CASES[name], vk.load(path(name .. ".expected.safetensors"), {device = device})
   local model = alphafold.load(path(case[1] .. ".npz"), {dtype = "bfloat16", device = device})
   local result, label = model(job_of(case, path), settings_of(case)), ("%s %s bfloat16 "):format(name, device)
   local rms = ((result.positions - answers.positions):square():sum() / answers.atom_mask:sum()):sqrt():item()
   local plddt = (result.plddt - answers.plddt):abs():amax():item()
   print(("%satoms: %.2f\n%splddt: %.2f"):format(label, rms, label, plddt))
   lu.assertTrue(rms <= 0.6 and plddt <= 2, ("atoms are off by %g, and pLDDT by %g"):format(rms, plddt))
   assert_number(result.ptm, answers.ptm, 0.005, label .. "ptm")
end

for prefix, path in pairs {own_ = own, shared_ = shared} do
   for name in pairs(path == own and {letters = true, multimer = true} or CASES) do
      support.on_devices(tests, prefix .. name:gsub("%-", "_"), function(device)
         check_float32(name, path, device)
         check_bfloat16(name, path, device)
      end)
   end
end

support.on_devices(tests, "clusters_follow_the_masked_letters", function(device)
   for _, name in ipairs {"letters", "multimer"} do
      local expected, multimer = vk.load(own(name .. ".expected.safetensors"), {device = device}), name == "multimer"
      local inputs = features.inputs(job_of(CASES[name], own), multimer, device)
      local centres = expected["masked.msa_feat"]:narrow(-1, 1, 23):argmax(-1)
      lu.assertTrue(centres:eq(23):any():item())
      support.assert_close(features.clusters(inputs, centres, vk.arange(1, #inputs.msa, {device = device}), multimer),
         expected["masked.msa_feat"])
   end
end)

return tests
