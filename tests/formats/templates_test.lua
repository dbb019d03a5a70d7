local lu = require "luaunit"
local vk = require "vlakern"
local align = require "vlakern.formats.homology"
local amino_acids = require "vlakern.formats.amino_acids"
local jobs = require "vlakern.formats.job"
local structure = require "vlakern.formats.structure"
local support = require "tests.support"
local templates = require "vlakern.formats.templates"

local tests = {}

local PLACES = amino_acids.ATOM_PLACES
local QUERY = "MKTAYIAKQRQISFVKSHFSRQLEERLGLIEVQ"
local HOMOLOGUE = "GGSMKTAYLAKQRQWWPGISFVKSHFSRERLGLIEVQHH"

-- A CA for each residue, whose x is its place in the file. `change(positions, mask)` may add to that.
local function write(path, chains, change)
   local count, cpu = #table.concat(chains), {device = "cpu"}
   local positions, mask = vk.zeros({count, 37, 3}, cpu), vk.zeros({count, 37}, cpu)
   positions:select(2, PLACES.CA):select(2, 1):copy_(vk.arange(1, count, cpu))
   mask:select(2, PLACES.CA):fill_(1)
   if change then change(positions, mask) end
   structure.write(path, {chains = chains, positions = positions, atom_mask = mask, plddt = vk.zeros {count}})
end

-- The score and the alignment are those of Biopython's PairwiseAligner.
function tests.test_a_template_is_laid_along_its_chain()
   lu.assertEquals(align(QUERY, HOMOLOGUE).score, 115)
   local folder = support.temporary_folder()
   write(folder .. "/one.pdb", {HOMOLOGUE})
   local found = templates.find(folder, {QUERY, "PPPPCWCNNDDCC", QUERY})
   lu.assertEquals({#found[1], #found[2], #found[3]}, {1, 0, 1})
   local template = found[1][1]
   lu.assertEquals(template.sequence, "MKTAYLAKQRQISFVKSHFSR---ERLGLIEVQ")
   lu.assertEquals({template.file, template.chain, template.covered, template.identical}, {"one.pdb", "A", 30, 29})
   local places = vk.tensor {4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 0, 0, 0, 29,
      30, 31, 32, 33, 34, 35, 36, 37}
   support.assert_equal(template.positions:sum(3):sum(2), places)
   support.assert_equal(template.mask:sum(2), places:sign())
end

function tests.test_the_best_four_are_kept()
   local folder = support.temporary_folder()
   for name, length in pairs {a = 20, b = 30, c = 22, d = 18, e = 26} do
      write(("%s/%s.cif"):format(folder, name), {QUERY:sub(1, length)})
   end
   write(folder .. "/copies.cif", {QUERY, QUERY, QUERY}, function(_, mask) mask[1] = 0 end)
   write(folder .. "/unseen.cif", {QUERY}, function(_, mask) mask:narrow(1, 1, 25):fill_(0) end)
   support.write(folder .. "/pdb70_a3m.ffdata", "what ColabFold leaves behind")
   local kept = {}
   for i, template in ipairs(templates.find(folder, {QUERY})[1]) do kept[i] = template.file .. " " .. template.chain end
   lu.assertEquals(kept, {"copies.cif B", "b.cif A", "e.cif A", "c.cif A"})
end

function tests.test_nh1_is_the_nearer_to_cd()
   local folder = support.temporary_folder()
   write(folder .. "/one.pdb", {QUERY}, function(positions, mask)
      for place, distances in pairs {[10] = {CD = 0, NH1 = 4, NH2 = 3}, [21] = {CD = 0, NH1 = 3, NH2 = 4}} do
         for name, y in pairs(distances) do positions[place][PLACES[name]][2], mask[place][PLACES[name]] = y, 1 end
      end
   end)
   local positions = templates.find(folder, {QUERY})[1][1].positions
   for _, place in ipairs {10, 21} do
      support.assert_equal(positions[place]:narrow(1, PLACES.NH1, 2), {{0, 3, 0}, {0, 4, 0}})
   end
end

function tests.test_bad_folders()
   local folder = support.temporary_folder()
   support.assert_raises("not a folder that can be read", templates.find, folder .. "/absent", {QUERY})
   support.assert_raises("holds no .pdb or .cif file", templates.find, folder, {QUERY})
   write(folder .. "/good.pdb", {QUERY})
   support.write(folder .. "/packed.cif.gz", "\x1F\x8B\8")
   support.assert_no_leak(support.assert_raises, "cif.gz: the gzip data is damaged", templates.find, folder, {QUERY})
end

function tests.test_deepminds_template_features()
   for name, case in pairs {templated = {"letters", "whole", "partial"},
      ["multimer-templated"] = {"multimer", "small", "whole"}} do
      local folder = support.temporary_folder()
      for i = 2, 3 do
         support.write(("%s/%d.cif"):format(folder, i), support.read(support.case("fold/" .. case[i] .. ".cif")))
      end
      local chains = jobs.read(support.case("fold/" .. case[1] .. ".a3m")).chains
      local expected, first = vk.load(support.case("fold/" .. name .. ".expected.safetensors"), {device = "cpu"}), 1
      for i, found in ipairs(templates.find(folder, chains)) do
         lu.assertEquals(#found, chains[2] and 1 or 2)
         for slot, template in ipairs(found) do
            local function part(key) return expected[key][slot]:narrow(1, first, #chains[i]) end
            local letters = {}
            for j, kind in ipairs(part "template_aatype":totable()) do
               letters[j] = (amino_acids.LETTERS .. "X-"):sub(kind + 1, kind + 1)
            end
            lu.assertEquals(template.sequence, table.concat(letters))
            support.assert_equal(template.mask, part "template_atom_mask")
            support.assert_close(template.positions, part "template_positions")
         end
         first = first + #chains[i]
      end
   end
end

return tests
