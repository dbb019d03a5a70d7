local lu = require "luaunit"
local vk = require "vlakern"
local PLACES = require("vlakern.formats.amino_acids").ATOM_PLACES
local structure = require "vlakern.formats.structure"
local support = require "tests.support"

local tests = {}

local function read(text) return structure.read(support.temporary("structure", text)) end

local function written(name, model)
   local path = support.temporary(name)
   structure.write(path, model)
   return path
end

-- Every residue but X has N, CA and C.
local function backbone(chains, device)
   local letters, placement = table.concat(chains), {device = device or "cpu"}
   local mask = vk.zeros({#letters, 37}, placement)
   mask:narrow(2, 1, 3):fill_(1)
   for i in letters:gmatch "()X" do mask[i] = 0 end
   return {chains = chains, atom_mask = mask, plddt = vk.linspace(0, 100, #letters, placement),
      positions = (vk.randn({#letters, 37, 3}, placement) * 30000):round() / 1000 * mask:unsqueeze(3)}
end

-- `id` is columns 22 to 27: the chain, the number and the insertion code.
local function atom(record, name, residue, id, x, occupancy)
   return ("%-6s    1 %-5s%3s %-6s   %8.3f   0.000   0.000%6.2f 10.00\n"):format(record, name, residue, id, x,
      occupancy or 1)
end

-- Residues 4 Å apart are bonded.
local function residue(name, id, x, record)
   record = record or "ATOM"
   return atom(record, " N", name, id, x) .. atom(record, " CA", name, id, x + 1.4)
      .. atom(record, " C", name, id, x + 2.7)
end

-- The sequences, in lower case where a residue has no CA.
local function seen(chains)
   local shown = {}
   for i, chain in ipairs(chains) do
      shown[i] = chain.name .. " " .. chain.sequence:gsub("()(.)", function(place, letter)
         return chain.mask[place][PLACES.CA]:item() == 0 and letter:lower()
      end)
   end
   return table.concat(shown, ", ")
end

support.on_devices(tests, "what_is_written_reads_back", function(device)
   local model = backbone({"MKXV", "W", "MKXV"}, device)
   for _, name in ipairs {"model.pdb", "model.CIF"} do
      local chains = structure.read(written(name, model))
      lu.assertEquals(seen(chains), "A MKxV, B W, C MKxV")
      support.assert_close(vk.cat({chains[1].positions, chains[2].positions, chains[3].positions}, 1), model.positions)
      support.assert_equal(vk.cat({chains[1].mask, chains[2].mask, chains[3].mask}, 1), model.atom_mask)
   end
end)

function tests.test_deepminds_pdb_files()
   for name, chains in pairs {letters = {37}, multimer = {8, 8, 37}} do
      local model = vk.load(support.case("fold/" .. name .. ".expected.safetensors"), {device = "cpu"})
      local query = support.read(support.case("fold/" .. name .. ".a3m")):match "\n(%u+)\n"
      model.chains = chains[2] and {query:sub(1, 8), query:sub(1, 8), query:sub(9)} or {query}
      lu.assertEquals(support.read(written("model.pdb", model)),
         support.read(support.case("fold/" .. name .. ".expected.pdb")))
   end
end

function tests.test_the_columns()
   local model = backbone {"GX"}
   model.positions[1][1], model.plddt[1] = vk.tensor({-999.999, 9999.5, 0.25}, {device = "cpu"}), 100
   model.atom_mask[1]:narrow(1, 2, 2):fill_(0)
   lu.assertEquals(support.read(written("model.pdb", model)), ("%-80s\n"):rep(5):format("MODEL     1",
      "ATOM      1  N   GLY A   1    -999.9999999.500   0.250  1.00100.00           N",
      "TER       2      UNK A   2", "ENDMDL", "END"))
   lu.assertStrContains(support.read(written("model.cif", model)),
      "\nATOM 1 N N . GLY A 1 1 ? -999.999 9999.500 0.250 1.00 100.00 1 A 1\n")
end

function tests.test_what_overflows_pdb_fits_mmcif()
   local many, far, full = {}, backbone {"GA"}, backbone {("A"):rep(2703)}
   for i = 1, 63 do many[i] = "G" end
   far.positions[2][1][3] = -1000
   full.atom_mask:fill_(1)
   for reason, model in pairs {["63 chains"] = backbone(many), ["coordinates from -1000"] = far,
      ["a chain of 10000 residues"] = backbone {("G"):rep(10000)}, ["100011 atoms"] = full} do
      support.assert_raises("PDB's columns cannot hold " .. reason, written, "model.pdb", model)
      lu.assertStrContains(structure.pdb_overflow(model), reason)
      local chains = structure.read(written("model.cif", model))
      lu.assertEquals({#chains, chains[#chains].sequence}, {#model.chains, model.chains[#model.chains]})
      lu.assertEquals(chains[#chains].name, #chains == 63 and "AA" or "A")
   end
   lu.assertNil(structure.pdb_overflow(backbone {table.unpack(many, 2)}))
end

function tests.test_bad_structures_leave_the_old_file()
   local path = support.temporary("model.pdb", "old")
   local function refused(message, key, value)
      local model = backbone {"GA"}
      model[key] = value
      support.assert_no_leak(support.assert_raises, message, structure.write, path, model)
   end
   refused("positions must be finite", "positions", vk.full({2, 37, 3}, 0 / 0))
   refused("positions must be [2, 37, 3], got [2, 14, 3]", "positions", vk.zeros {2, 14, 3})
   refused("plddt must be from 0 to 100", "plddt", vk.tensor {1, 0 / 0})
   refused("chain 1 must be a sequence in capitals", "chains", {"G-"})
   refused("chains must hold a sequence", "chains", {})
   lu.assertEquals(support.read(path), "old")
   support.assert_raises("must end in .pdb or .cif", written, "model.txt", backbone {"G"})
end

local CRYSTAL = table.concat {"HEADER    MADE UP\n", "SEQRES   1 A    9  GLY SER MSE SER XYZ GLY GLY SER GLY\n",
   "MODEL        1\n", residue("MSE", "A  11", 0, "HETATM"), atom("HETATM", "SE", "MSE", "A  11", 77),
   residue("SER", "A  11A", 4), atom("ATOM", " OG A", "SER", "A  11A", 5, 0.3),
   atom("ATOM", " OG B", "SER", "A  11A", 6, 0.7), atom("ATOM", " H", "SER", "A  11A", 7),
   residue("XYZ", "A  12", 8, "HETATM"), "TER\n", residue("GLY", "A  14", 20), residue("SER", "A  15", 24), "TER\n",
   residue("ILE", "B  -1", 40), atom("ATOM", " CD", "ILE", "B  -1", 41), residue("VAL", "B  20", 44),
   residue("LEU", "B  23", 60), atom("ATOM", " P", " DA", "C   1", 0), "TER\n", residue("GLU", "A 101", 90, "HETATM"),
   atom("HETATM", "CA", "CA", "A 102", 99), atom("HETATM", " O", "HOH", "A 103", 99), "ENDMDL\nMODEL        2\n",
   residue("TRP", "D   1", 0), "ENDMDL\n"}

function tests.test_a_pdb_file_from_a_crystal()
   for _, text in ipairs {CRYSTAL, "\xEF\xBB\xBF" .. CRYSTAL:gsub("\n", "\r\n")} do
      local chains = read(text)
      lu.assertEquals(seen(chains), "A gsMSXgGSg, B IVxxL")
      support.assert_equal(chains[1].positions[3][PLACES.SD], {77, 0, 0})
      support.assert_equal(chains[1].positions[4][PLACES.OG], {6, 0, 0})
      support.assert_equal(chains[1].mask:sum(2), {0, 0, 4, 4, 3, 0, 3, 3, 0})
      support.assert_equal(chains[2].positions[1][PLACES.CD1], {41, 0, 0})
   end
end

function tests.test_atoms_outrank_a_sequence_that_they_contradict()
   lu.assertEquals(seen(read(CRYSTAL:gsub("SER A  15", "ALA A  15"))), "A MSXxGA, B IVxxL")
end

function tests.test_chains_without_names()
   local chain = residue("GLY", "    1", 0) .. residue("ALA", "    2", 4)
   lu.assertEquals(seen(read(chain .. chain .. "TER\n" .. residue("TRP", "    0", 30))), " GA,  GA,  W")
end

local ENTRY = [[
# A comment
data_MADEUP
_struct.title
;A text that mentions
loop_
_atom_site.id
;
_struct_keywords.text 'it's "quoted" _here'
loop_
_entity_poly_seq.entity_id _entity_poly_seq.num _entity_poly_seq.mon_id
1 1 GLY  1 2 MSE  1 3 SER  1 3 PRO  1 4 GLY  1 5 GLY  1 6 GLY
loop_
_atom_site.group_PDB _atom_site.label_comp_id _atom_site.label_atom_id _atom_site.label_alt_id
_atom_site.label_asym_id _atom_site.label_entity_id _atom_site.label_seq_id _atom_site.auth_seq_id
_atom_site.auth_asym_id _atom_site.Cartn_x _atom_site.Cartn_y _atom_site.Cartn_z _atom_site.occupancy
_atom_site.pdbx_PDB_model_num
HETATM MSE CA . A 1 2 52 H 1 2 3 1 1
HETATM MSE "SE" . A 1 2 52 H 4 5 6 1 1 # selenium
ATOM SER CA A A 1 3 53 H 7 8 9 0.5 1
ATOM PRO CG B A 1 3 53 H 0 0 0 0.5 1
ATOM GLY CA . A 1 5 99 H
   -1.5e1 0 0 ? 1
ATOM DA "O5'" . B 2 1 1 D 0 0 0 1 1
HETATM GLY CA . C 3 . 201 H 0 0 0 1 1
HETATM HOH O . D 4 . 301 H 0 0 0 1 1
ATOM GLY CA . A 1 1 51 H 0 0 0 1 2
]]

function tests.test_an_mmcif_entry()
   local chains = read(ENTRY)
   lu.assertEquals(seen(chains), "H gMSgGg")
   support.assert_equal(chains[1].mask:sum(2), {0, 2, 1, 0, 1, 0})
   support.assert_equal(chains[1].positions[2][PLACES.SD], {4, 5, 6})
   support.assert_equal(chains[1].positions[5][PLACES.CA], {-15, 0, 0})
end

function tests.test_both_formats_give_the_same_atoms()
   for _, name in ipairs {"whole", "partial", "small"} do
      local pdb, cif = table.unpack(structure.read(support.case("fold/" .. name .. ".pdb"))),
         table.unpack(structure.read(support.case("fold/" .. name .. ".cif")))
      local row = support.read(support.case("fold/" .. name .. ".a3m")):match "(%S+)%s*$"
      lu.assertEquals(cif.sequence, (row:upper():gsub("-", "")))
      support.assert_equal(pdb.positions, cif.positions)
   end
end

function tests.test_bad_files()
   support.assert_raises("the gzip data is damaged", read, "\x1F\x8B\8")
   support.assert_raises("it holds no atoms", read, "<html>Not found</html>")
   support.assert_raises("line 4: an atom needs", read, (CRYSTAL:gsub("   0.000   0.000", " 0.000 0.000", 1)))
   support.assert_raises("line 1: an atom needs", read, residue("GLY", "A   1", 0):sub(1, 52))
   support.assert_raises("line 26: the last row of _atom_site has 12 of its 14 values", read, ENTRY:sub(1, -6))
   support.assert_raises("line 17: an atom's cartn_y must be a number", read, (ENTRY:gsub("1 2 3", "1 2,5 3")))
   support.assert_raises("line 18: a quote is not closed", read, (ENTRY:gsub('"SE"', '"SE')))
   support.assert_raises("line 4: the text that starts here", read, (ENTRY:gsub("\n;\n", "\n")))
end

function tests.test_a_record_out_of_its_column_is_not_dropped()
   local line = atom("ATOM", " CA", "GLY", "A   1", 0)
   for _, before in ipairs {" ", "\t", "\u{A0}", "\27[32m"} do
      for _, record in ipairs {line, "HETATM" .. line:sub(7), "SEQRES   1 A    1  GLY\n", "TER\n", "ENDMDL\n"} do
         support.assert_raises(("line 2: %s must start in column 1"):format(record:match "%u+"), read,
            line .. before .. record)
      end
   end
   lu.assertEquals(#read(line .. "#" .. line .. "  # ATOM\n  Scores by ATOM\nscore 1.0\n"), 1)
end

function tests.test_damage_gives_a_message_about_the_file()
   math.randomseed(1)
   local path = support.temporary "damaged"
   for round = 1, tonumber(os.getenv "VLAKERN_FUZZ_ROUNDS" or 300) do
      local text = round % 2 == 0 and CRYSTAL or ENTRY
      local place = math.random(#text)
      local junk = ({"", " ", "\n", "'", "\n;", "9", "-", ".", " _", "\0", " loop_ ", " ? "})[math.random(12)]
      support.write(path, text:sub(1, place) .. junk .. text:sub(place + math.random(0, 4) ^ 3 // 1))
      local succeeded, message = pcall(structure.read, path)
      if not succeeded then lu.assertStrContains(message, path .. ": ") end
   end
end

return tests
