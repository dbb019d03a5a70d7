-- AlphaFold's templates, from a folder of structures.
local vk = require "vlakern"
local align = require "vlakern.formats.homology"
local amino_acids = require "vlakern.formats.amino_acids"
local check = require "vlakern.check"
local files = require "vlakern.formats.files"
local internal = require "vlakern.internal"
local structure = require "vlakern.formats.structure"

local templates = {}

local SLOTS, MOST_EXPECTED = 4, 1e-3
local CD, NH1, NH2 = amino_acids.ATOM_PLACES.CD, amino_acids.ATOM_PLACES.NH1, amino_acids.ATOM_PLACES.NH2

---@class vlakern.Template
---@field sequence string the template's letter at each of the chain's positions, or "-"
---@field positions vlakern.Tensor [residues, 37, 3]
---@field mask vlakern.Tensor [residues, 37]
---@field file string? the name of the file that it is from
---@field chain string? its chain's name there
---@field covered integer? how many positions it aligns with
---@field identical integer? at how many of those the letters agree

--- The structures' paths in order.
---@param path string a folder, or one of them
---@return string[]
local function structure_files(path)
   local fail, names, paths = files.failure(path), internal.list_folder(path), {}
   if not names and structure.is_named(path) then return {path} end
   for _, name in ipairs(names or fail "it is not a folder that can be read") do
      paths[#paths + 1] = structure.is_named(name) and path .. "/" .. name or nil
   end
   if not paths[1] then fail "the folder holds no .pdb or .cif file" end
   table.sort(paths)
   return paths
end

--- A file's chains. Of copies, which would fill the slots with one structure, the one with the most atoms is kept.
---@param path string
---@return vlakern.Chain[]
local function distinct_chains(path)
   local chains, places = {}, {}
   for _, chain in ipairs(structure.read(path)) do
      local place = places[chain.sequence] or #chains + 1
      if not chains[place] or chain.mask:sum():item() > chains[place].mask:sum():item() then chains[place] = chain end
      places[chain.sequence] = place
   end
   return chains
end

--- Files name arginine's two ends either way. AlphaFold's NH1 is the one nearer to CD.
---@param template vlakern.Template
local function name_arginines(template)
   for i in template.sequence:gmatch "()R" do
      local atoms, mask = template.positions[i], template.mask[i]:totable()
      local function from_cd(place) return (atoms[place] - atoms[CD]):norm():item() end
      if mask[CD] * mask[NH1] * mask[NH2] > 0 and from_cd(NH1) > from_cd(NH2) then
         atoms[NH1], atoms[NH2] = atoms[NH2]:clone(), atoms[NH1]:clone()
      end
   end
end

--- The chain laid along the query, and its merit: the score, by the share of the match that has atoms.
---@param query string
---@param chain vlakern.Chain
---@return vlakern.Template?, number?
local function to_template(query, chain)
   local match = align(query, chain.sequence)
   if match.expected > MOST_EXPECTED then return nil end
   local letters, places, covered, identical = {}, {}, 0, 0
   for i = 1, #query do
      local place = match.places[i]
      letters[i], places[i] = place and chain.sequence:sub(place, place) or "-", place or #chain.sequence + 1
      covered, identical = covered + (place and 1 or 0), identical + (letters[i] == query:sub(i, i) and 1 or 0)
   end
   local index = vk.tensor(places, {dtype = "int64", device = "cpu"})
   local function along_query(t) return vk.cat({t, vk.zeros_like(t:narrow(1, 1, 1))}, 1):index_select(1, index) end
   local template = {sequence = table.concat(letters), positions = along_query(chain.positions),
      mask = along_query(chain.mask), chain = chain.name, covered = covered, identical = identical}
   name_arginines(template)
   local seen = template.mask:amax(2):sum():item()
   return seen > 0 and template or nil, match.score * seen / covered
end

--- For each of the sequences, the best four chains that match it in a folder's PDB and mmCIF files, or in one.
--- ```lua fragment
--- local job = require("vlakern.formats.job").read "protein.a3m"
--- job.templates = require("vlakern.formats.templates").find("templates", job.chains)
--- ```
---@param folder string
---@param sequences string[]
---@return vlakern.Template[][]
function templates.find(folder, sequences)
   local found, by_query, merits = {}, {}, {}
   for i, query in ipairs(check.type("sequences", sequences, "table")) do
      by_query[query] = by_query[check.type("each sequence", query, "string")] or {}
      found[i] = by_query[query]
   end
   for _, path in ipairs(structure_files(folder)) do
      vk.scope(function()
         for _, chain in ipairs(distinct_chains(path)) do
            for query, best in pairs(by_query) do
               local template, merit = to_template(query, chain)
               if template then
                  local place = #best + 1
                  while place > 1 and merits[best[place - 1]] < merit do place = place - 1 end
                  table.insert(best, place, template)
                  template.file, merits[template], best[SLOTS + 1] = path:match "[^/]*$", merit, nil
               end
            end
         end
         return found
      end)
   end
   return found
end

return check.publish(templates, "vlakern.formats.templates")
