-- From the atoms that a PDB or mmCIF file lists to its protein chains.
local vk = require "vlakern"
local amino_acids = require "vlakern.formats.amino_acids"

local ATOM_PLACES, ATOMS = amino_acids.ATOM_PLACES, #amino_acids.ATOMS
local LONGEST_PEPTIDE_BOND = 2
-- A longer jump in the numbers marks a fused protein, and not a loop that was not seen.
local LONGEST_UNSEEN_LOOP = 50

-- Selenium takes the place of sulphur, and CHARMM has its own name for the end of isoleucine.
local RENAMED, NONE = {MSE = {SE = "SD"}, ILE = {CD = "CD1"}}, {}

-- Common modified residues, and the force fields' names for protonation states.
local LETTERS = {MSE = "M", FME = "M", SEP = "S", TPO = "T", PTR = "Y", TYS = "Y", HYP = "P", MLY = "K", M3L = "K",
   ALY = "K", KCX = "K", LLP = "K", LYN = "K", CSO = "C", CSD = "C", CME = "C", OCS = "C", CYX = "C", CYM = "C",
   SEC = "C", HID = "H", HIE = "H", HIP = "H", HSD = "H", HSE = "H", HSP = "H", ASH = "D", GLH = "E"}
for i, name in ipairs(amino_acids.NAMES) do LETTERS[name] = (amino_acids.LETTERS .. "X"):sub(i, i) end

---@class vlakern.ListedAtom
---@field name string
---@field residue string its name
---@field number integer the residue's
---@field insertion string the residue's code
---@field hetero boolean
---@field alternate boolean
---@field occupancy number
---@field [integer] number x, y and z

---@class vlakern.ListedChain
---@field name string
---@field atoms vlakern.ListedAtom[]
---@field declared string[]? the names of all its residues, seen or not

---@class vlakern.ListedResidue
---@field name string
---@field number integer
---@field hetero boolean
---@field atoms table<integer, vlakern.ListedAtom> by place in atom37

--- Groups atoms into residues. Files without chain names run one chain into the next, so there may be several lists.
---@param atoms vlakern.ListedAtom[]
---@return vlakern.ListedResidue[][]
local function group_residues(atoms)
   local lists, by_key, last = {{}}, {}, nil
   for _, atom in ipairs(atoms) do
      local key = atom.number .. atom.insertion
      local place = ATOM_PLACES[(RENAMED[atom.residue] or NONE)[atom.name] or atom.name]
      local residue = by_key[key]
      if place and residue and residue ~= last and residue.atoms[place] and not atom.alternate then
         lists[#lists + 1], by_key, residue = {}, {}, nil
      end
      if place and not residue then
         residue = {name = atom.residue, number = atom.number, hetero = atom.hetero, atoms = {}}
         by_key[key] = residue
         table.insert(lists[#lists], residue)
      end
      if place and residue and residue.name == atom.residue then
         local rival = residue.atoms[place]
         if not rival or atom.occupancy > rival.occupancy then residue.atoms[place] = atom end
         last = residue
      end
   end
   return lists
end

---@param first vlakern.ListedResidue?
---@param second vlakern.ListedResidue?
---@return boolean
local function bonded(first, second)
   local c, n = first and first.atoms[ATOM_PLACES.C], second and second.atoms[ATOM_PLACES.N]
   if not (c and n) then return false end
   return (c[1] - n[1]) ^ 2 + (c[2] - n[2]) ^ 2 + (c[3] - n[3]) ^ 2 < LONGEST_PEPTIDE_BOND ^ 2
end

--- The amino acids, in runs that follow one another in the sequence. A ligand may have an amino acid's name or atoms,
--- but no peptide bond.
---@param residues vlakern.ListedResidue[]
---@return {letters: string, [integer]: vlakern.ListedResidue}[]
local function unbroken_runs(residues)
   local runs, last = {}, nil
   for i, residue in ipairs(residues) do
      if LETTERS[residue.name] and not residue.hetero or residue.name == "MSE" or residue.atoms[ATOM_PLACES.CA]
         and (bonded(residues[i - 1], residue) or bonded(residue, residues[i + 1])) then
         local step = last and residue.number - last.number
         if step ~= 0 and step ~= 1 and not bonded(last, residue) then runs[#runs + 1] = {letters = ""} end
         local run = runs[#runs]
         run[#run + 1], run.letters, last = residue, run.letters .. (LETTERS[residue.name] or "X"), residue
      end
   end
   return runs
end

--- Where each run starts in the declared sequence: where its numbers say, or else at the first place that fits. It is
--- nil if they disagree, as after residues were edited.
---@param runs table[]
---@param sequence string
---@return integer[]?
local function place_in_sequence(runs, sequence)
   local function find(run, offset, earliest)
      local start = run[1].number + offset
      if start >= earliest and sequence:sub(start, start + #run - 1) == run.letters then return start end
      return (sequence:find(run.letters, earliest, true))
   end
   local longest = runs[1]
   for _, run in ipairs(runs) do longest = #run > #longest and run or longest end
   local starts, offset, earliest = {}, (find(longest, 0, 1) or 0) - longest[1].number, 1
   for i, run in ipairs(runs) do
      starts[i] = find(run, offset, earliest)
      if not starts[i] then return nil end
      earliest = starts[i] + #run
      offset = earliest - 1 - run[#run].number
   end
   return starts
end

--- The sequence that the atoms show, with X for each number that is skipped at a break.
---@param runs table[]
---@return string, integer[]
local function place_by_numbers(runs)
   local sequence, starts = "", {}
   for i, run in ipairs(runs) do
      local skipped = i > 1 and run[1].number - runs[i - 1][#runs[i - 1]].number - 1 or 0
      if skipped <= LONGEST_UNSEEN_LOOP then sequence = sequence .. ("X"):rep(skipped) end
      starts[i], sequence = #sequence + 1, sequence .. run.letters
   end
   return sequence, starts
end

---@param listed vlakern.ListedChain
---@param runs table[]
---@return vlakern.Chain
local function to_chain(listed, runs)
   local declared = {}
   for i, name in ipairs(listed.declared or {}) do declared[i] = LETTERS[name] or "X" end
   local sequence = table.concat(declared)
   local starts = place_in_sequence(runs, sequence)
   if not starts then sequence, starts = place_by_numbers(runs) end
   local packed, absent = {}, string.pack("<ffff", 0, 0, 0, 0)
   for slot = 1, #sequence * ATOMS do packed[slot] = absent end
   for i, run in ipairs(runs) do
      for j, residue in ipairs(run) do
         for place, atom in pairs(residue.atoms) do
            packed[(starts[i] + j - 2) * ATOMS + place] = string.pack("<ffff", atom[1], atom[2], atom[3], 1)
         end
      end
   end
   local atoms = vk.from_bytes(table.concat(packed), {#sequence, ATOMS, 4}, {device = "cpu"})
   return {name = listed.name, sequence = sequence, positions = atoms:narrow(3, 1, 3):contiguous(),
      mask = atoms:select(3, 4):contiguous()}
end

---@param listed vlakern.ListedChain[]
---@return vlakern.Chain[]
return function(listed)
   local chains = {}
   for _, chain in ipairs(listed) do
      for _, residues in ipairs(group_residues(chain.atoms)) do
         local runs = unbroken_runs(residues)
         if runs[1] then chains[#chains + 1] = to_chain(chain, runs) end
      end
   end
   return chains
end
