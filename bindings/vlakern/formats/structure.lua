-- Protein structures in PDB and mmCIF files.
local amino_acids = require "vlakern.formats.amino_acids"
local check = require "vlakern.check"
local files = require "vlakern.formats.files"
local mmcif = require "vlakern.formats.mmcif"
local pdb = require "vlakern.formats.pdb"
local protein_chains = require "vlakern.formats.protein_chains"

local structure = {}

local CHAIN_NAMES = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
local FORMATS = {pdb = pdb, cif = mmcif, mmcif = mmcif}
local ENDINGS = {pdb = true, ent = true, cif = true, mmcif = true}

---@class vlakern.Structure
---@field chains string[] the sequences
---@field positions vlakern.Tensor [residues, 37, 3], in Å
---@field atom_mask vlakern.Tensor [residues, 37]
---@field plddt vlakern.Tensor [residues], from 0 to 100

---@class vlakern.Chain
---@field name string
---@field sequence string with the residues that have no atoms
---@field positions vlakern.Tensor [residues, 37, 3] on the CPU; 0 where an atom is missing
---@field mask vlakern.Tensor [residues, 37]

--- Chains (name, sequence), which list residues (name, plddt), which list atoms (name, and x, y and z).
---@alias vlakern.WrittenModel {atoms: integer, least: number, greatest: number, [integer]: table}

--- The name that a chain has in a written file: A to Z, a to z, 0 to 9, and then AA, AB and so on.
---@param place integer
---@return string
function structure.chain_name(place)
   local before, last = (check.count("place", place, 1) - 1) // #CHAIN_NAMES, (place - 1) % #CHAIN_NAMES + 1
   return (before > 0 and structure.chain_name(before) or "") .. CHAIN_NAMES:sub(last, last)
end

--- Whether a file's name is a structure's: .pdb, .ent, .cif or .mmcif, and then perhaps .gz.
---@param path string
---@return boolean
function structure.is_named(path) return ENDINGS[files.extension(check.type("path", path, "string"))] or false end

---@param given vlakern.Structure
---@return vlakern.WrittenModel
local function to_model(given)
   local model, residues = {}, {}
   for place, sequence in ipairs(check.type("chains", check.type("structure", given, "table").chains, "table")) do
      if not check.type("each chain", sequence, "string"):find "^%u+$" then
         check.fail("chain %d must be a sequence in capitals, got %s", place, check.describe(sequence))
      end
      model[place] = {name = structure.chain_name(place), sequence = sequence}
      for number, letter in sequence:gmatch "()(.)" do
         local residue = {name = amino_acids.NAMES[amino_acids.LETTERS:find(letter, 1, true) or #amino_acids.NAMES]}
         model[place][number], residues[#residues + 1] = residue, residue
      end
   end
   if #model == 0 then check.fail "chains must hold a sequence" end
   local function on_host(name, ...) return check.shape(name, given[name], {#residues, ...}):to("cpu", "float64") end
   local present = on_host("atom_mask", #amino_acids.ATOMS):gt(0.5)
   local positions, plddt = on_host("positions", #amino_acids.ATOMS, 3)[present], on_host "plddt"
   if not positions:isfinite():all():item() then check.fail "positions must be finite" end
   -- Rounding can take a mean a little past its greatest term.
   if not plddt:ge(0):logical_and(plddt:lt(100.005)):all():item() then check.fail "plddt must be from 0 to 100" end
   for i, value in ipairs(plddt:totable()) do residues[i].plddt = value end
   local atoms = positions:totable()
   for i, slot in ipairs(present:nonzero():totable()) do
      atoms[i].name = amino_acids.ATOMS[slot[2]]
      table.insert(residues[slot[1]], atoms[i])
   end
   model.atoms = #atoms
   model.least, model.greatest = atoms[1] and positions:amin():item() or 0, atoms[1] and positions:amax():item() or 0
   return model
end

--- What of a structure would not fit in a PDB file's columns, in words, or nil if it all fits.
---@param given vlakern.Structure
---@return string?
function structure.pdb_overflow(given) return pdb.overflow(to_model(given)) end

--- Writes a `.pdb` or `.cif` file, with pLDDT as the B factor. Residues count from 1 in each chain. A structure that
--- does not fit in PDB's columns is refused for `.pdb`.
--- ```lua
--- local structure = require "vlakern.formats.structure"
--- local atom_mask = vk.zeros {2, 37}
--- atom_mask:narrow(2, 1, 3):fill_(1)   -- N, CA and C
--- structure.write("model.cif", {chains = {"GG"}, positions = vk.randn {2, 37, 3}, atom_mask = atom_mask,
---    plddt = vk.tensor {90, 70}})
--- print(structure.read "model.cif"[1].mask:sum())   --> 6
--- ```
---@param path string
---@param given vlakern.Structure
function structure.write(path, given)
   local fail = files.failure(path)
   local format = FORMATS[path:lower():match "%.(%w+)$"] or fail "the name must end in .pdb or .cif"
   local model = to_model(given)
   local overflow = format == pdb and pdb.overflow(model)
   if overflow then fail("PDB's columns cannot hold %s: write a .cif file", overflow) end
   files.replace(path, format.format(model))
end

--- The protein chains of a PDB or mmCIF file's first model. The contents decide the format.
--- ```lua fragment
--- for _, chain in ipairs(require("vlakern.formats.structure").read "1ubq.cif") do
---    print(chain.name, chain.sequence, chain.positions:shape())
--- end
--- ```
---@param path string
---@return vlakern.Chain[]
function structure.read(path)
   local text, fail = files.read_text(path), files.failure(path)
   local start = 1
   while text:find("^%s*#", start) do start = text:match("^%s*#[^\n]*()", start) end
   local listed = (text:find("^%s*[Dd][Aa][Tt][Aa]_", start) and mmcif or pdb).parse(text, fail)
   if not listed[1] then fail "it holds no atoms in the PDB or mmCIF format" end
   return protein_chains(listed)
end

return check.publish(structure, "vlakern.formats.structure")
