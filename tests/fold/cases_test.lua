-- The command's files, beside those of DeepMind's code.
local lu = require "luaunit"
local vk = require "vlakern"
local fold = require "tests.fold.support"
local support = require "tests.support"

local tests = {}

local LETTERS, COMPLEX = {"--clusters", 8, "--extra", 14, "--num-recycle", 1}, {"--max-msa", "10:9", "--num-recycle", 2}
local CASES = {
   monomer = {"../public/alignments/short", "monomer", {"--max-seq", 12, "--max-extra-seq", 20}},
   letters = {"letters", "monomer", LETTERS},
   alone = {"alone", "monomer", LETTERS},
   templated = {"letters", "templated", {"--max-msa", "12:14", "--num-recycle", 1}, {"whole.pdb", "partial.cif"}},
   ["templated-none"] = {"letters", "templated", LETTERS},
   ["templated-mock"] = {"letters", "templated", LETTERS, {"small.cif"}},
   multimer = {"multimer", "multimer", COMPLEX},
   ["multimer-templated"] = {"multimer", "multimer", COMPLEX, {"small.pdb", "whole.cif"}},
   homomer = {"homomer", "multimer", {"--max-msa", "10:9", "--num-recycle", 1}},
}

local function path(name) return support.case("fold/" .. name) end

local function template_flags(names)
   if not names then return {} end
   local folder = support.temporary_folder()
   for _, name in ipairs(names) do support.write(folder .. "/" .. name, support.read(path(name))) end
   return {"--templates", "--custom-template-path", folder}
end

-- A PDB file without its coordinates and B factors, and those.
local function split(text)
   local coordinates, factors = {}, {}
   return text:gsub("(\nATOM" .. ("."):rep(26) .. ")(........)(........)(........)  1.00(......)", function(start, ...)
      for axis = 1, 3 do coordinates[#coordinates + 1] = tonumber((select(axis, ...))) end
      factors[#factors + 1] = tonumber((select(4, ...)))
      return start
   end), coordinates, factors
end

-- Rounding to `step` may go either way where two numbers all but agree.
local function assert_rounded(got, expected, step, label)
   local wide = {dtype = "float64", device = "cpu"}
   expected = vk.is_tensor(expected) and expected:to(wide) or vk.tensor(expected, wide)
   local furthest = (vk.tensor(got, wide) - expected):abs():amax():item()
   lu.assertTrue(furthest <= step * 1.01, ("%s is off by %g"):format(label, furthest))
end

for name, case in pairs(CASES) do
   support.on_devices(tests, (name:gsub("-", "_")), function(device)
      local _, out = fold.run(path(case[1] .. ".a3m"), "--weights", path(case[2] .. ".npz"), case[3], "--no-sample",
         template_flags(case[4]), "--device", device, "--dtype", "float32")
      local text, coordinates, factors = split(fold.read(out, "rank_001.*%.pdb$"))
      local expected_text, expected_coordinates, expected_factors = split(support.read(path(name .. ".expected.pdb")))
      lu.assertEquals(text, expected_text)
      assert_rounded(coordinates, expected_coordinates, 0.001, "a coordinate")
      assert_rounded(factors, expected_factors, 0.01, "a B factor")
      local scores, expected = fold.json(out, "_scores_"), vk.load(path(name .. ".expected.safetensors"))
      lu.assertEquals(scores.iptm ~= nil, case[2] == "multimer")
      for _, key in ipairs {"plddt", "pae", "ptm", scores.iptm and "iptm"} do
         assert_rounded(scores[key], expected[key], 0.006, key)
      end
      support.assert_close(scores.max_pae, expected.pae:amax(), 1e-4)
   end)
end

return tests
