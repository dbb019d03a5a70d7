-- The PDB format: records of 80 fixed columns.
local files = require "vlakern.formats.files"

local pdb = {}

local MOST_SERIALS, MOST_RESIDUES = 99999, 9999
-- These round to nine characters.
local TOO_LOW, TOO_HIGH = -999.9995, 9999.9995
local RECORDS_READ = {ATOM = true, HETATM = true, SEQRES = true, TER = true, MODEL = true, ENDMDL = true, END = true}

--- Past 9999, residue numbers go on in base 36 from A000, or from 2710 in hexadecimal. Only their order matters.
---@param field string
---@return integer?
local function residue_number(field)
   return math.tointeger(tonumber(field:match "^ *%-?%d+ *$" or "")) or tonumber(field, 36)
end

---@param line string
---@param number integer
---@param fail vlakern.Fail
---@return vlakern.ListedAtom
local function parse_atom(line, number, fail)
   local atom = {name = line:sub(13, 16):match "%S+", alternate = line:sub(17, 17) ~= " ",
      residue = line:sub(18, 20):match "%S+", number = residue_number(line:sub(23, 26)), insertion = line:sub(27, 27),
      hetero = line:byte() == ("H"):byte(), occupancy = tonumber(line:sub(55, 60)) or 1}
   for axis = 1, 3 do
      -- Each number ends its field. If one does not, the columns have moved, and digits would be lost.
      atom[axis] = tonumber(line:sub(23 + 8 * axis, 30 + 8 * axis):match "^ *%-?%d*%.%d+$" or "")
   end
   if #line < 54 or not (atom.name and atom.residue and atom.number and atom[1] and atom[2] and atom[3]) then
      fail("line %d: an atom needs its names and number in columns 13 to 26, and x, y and z in 31 to 54, got %s",
         number, files.quote(line))
   end
   return atom
end

--- The first model's chains.
---@param text string
---@param fail vlakern.Fail
---@return vlakern.ListedChain[]
function pdb.parse(text, fail)
   local chains, by_name, declared, ended = {}, {}, {}, false
   for number, line in files.lines(text) do
      local record = line:sub(1, 6):match "^%u*"
      if record == "ATOM" or record == "HETATM" then
         local atom, name = parse_atom(line, number, fail), line:sub(22, 22)
         local chain = by_name[name]
         -- TER also marks breaks inside a chain, after which the numbers go on.
         if not chain or ended and atom.number <= chain.atoms[#chain.atoms].number then
            chain = {name = name:match "%S*", atoms = {}, declared = declared[name]}
            chains[#chains + 1], by_name[name] = chain, chain
         end
         chain.atoms[#chain.atoms + 1], ended = atom, false
      elseif record == "SEQRES" then
         local name = line:sub(12, 12)
         declared[name] = declared[name] or {}
         for residue in line:sub(20, 70):gmatch "%S+" do table.insert(declared[name], residue) end
      elseif record == "TER" then
         ended = true
      elseif chains[1] and (record == "ENDMDL" or record == "MODEL" or record == "END") then
         break
      else
         -- Other lines are passed over, but one of ours behind a space would be lost unseen.
         local indented = line:match "^[^!-~][^#%u]*(%u+)"
         if RECORDS_READ[indented] then
            fail("line %d: %s must start in column 1, got %s", number, indented, files.quote(line))
         end
      end
   end
   return chains
end

--- What would not fit in the columns, if anything.
---@param model vlakern.WrittenModel
---@return string?
function pdb.overflow(model)
   if model.atoms + #model > MOST_SERIALS then return ("%d atoms"):format(model.atoms) end
   for _, chain in ipairs(model) do
      if #chain.name > 1 then return ("%d chains"):format(#model) end
      if #chain > MOST_RESIDUES then return ("a chain of %d residues"):format(#chain) end
   end
   if model.least <= TOO_LOW or model.greatest >= TOO_HIGH then
      return ("coordinates from %.0f to %.0f"):format(model.least, model.greatest)
   end
end

---@param model vlakern.WrittenModel
---@return string
function pdb.format(model)
   local lines, serial = {}, 0
   local function add(line) lines[#lines + 1] = ("%-80s\n"):format(line) end
   add "MODEL     1"
   for _, chain in ipairs(model) do
      for number, residue in ipairs(chain) do
         for _, atom in ipairs(residue) do
            serial = serial + 1
            add(("ATOM  %5d  %-3s %s %s%4d    %8.3f%8.3f%8.3f  1.00%6.2f           %.1s"):format(serial, atom.name,
               residue.name, chain.name, number, atom[1], atom[2], atom[3], residue.plddt, atom.name))
         end
      end
      serial = serial + 1
      add(("TER   %5d      %s %s%4d"):format(serial, chain[#chain].name, chain.name, #chain))
   end
   add "ENDMDL"
   add "END"
   return table.concat(lines)
end

return pdb
