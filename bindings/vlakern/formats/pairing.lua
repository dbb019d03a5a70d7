-- A complex's rows from one alignment a chain, paired by species as AlphaFold-Multimer pairs them.
local vk = require "vlakern"
local a3m = require "vlakern.formats.a3m"
local job_layout = require "vlakern.formats.job_layout"
local read_sequences = require "vlakern.formats.sequences"

local pairing = {}

pairing.MODES = {"unpaired_paired", "paired", "unpaired"}

-- Among more paralogues than this, the partners cannot be told.
local MOST_OF_A_SPECIES = 600
-- The model does not tell these apart.
local SAME_TYPE = {B = "D", J = "X", O = "X", U = "C", Z = "E"}

--- One chain's sequences with their repeats, which may be of different species.
---@class vlakern.ChainAlignment
---@field rows string[] in A3M; the first is the query
---@field types string[] the rows as the model sees them, without insertions
---@field species table<string, integer[]> each one's rows, the most like the query first

--- HUMAN, of UniProt's sp|P69905|HBA_HUMAN or tr|Q6J1Z9_1|Q6J1Z9_HUMAN_2/4-91.
---@param name string
---@return string?
local function species_of(name)
   local database, accession, isoform, species, rest = name:match "^(%l%l)|(%w+)([_%d]*)|%w+_(%w+)([^/]*)"
   return (database == "tr" or database == "sp") and #accession >= 6 and #accession <= 10 and #species <= 5
      and (isoform == "" or isoform:find "^_%d$") and (rest == "" or rest:find "^_%d+$") and species or nil
end

---@param types string[]
---@return integer[]
local function identities(types)
   local letters = vk.from_bytes(table.concat(types), {#types, #types[1]}, {dtype = "uint8", device = "cpu"})
   return letters:eq(letters[1]):sum(2):totable()
end

--- Joins the alignments of a sequence, such as the hits in several databases. With none, it stands alone.
---@param sequence string
---@param paths string[]
---@return vlakern.ChainAlignment
function pairing.read(sequence, paths)
   local rows, types, species, seen = {}, {}, {}, {}
   local function add(row, aligned, name)
      -- An insertion after the last column would be counted in the next chain.
      if row:find("%l", -1) then row = row:match "^.*[A-Z-]" end
      rows[#rows + 1], types[#rows + 1] = row, aligned:find "[BJOUZ]" and aligned:gsub(".", SAME_TYPE) or aligned
      local own = species_of(name)
      if own then
         species[own] = species[own] or {}
         table.insert(species[own], #rows)
      end
   end
   for _, path in ipairs(paths) do
      local file, is_query = read_sequences(path, {keep_repeats = true}), true
      a3m.refuse_complex(file, "rows are paired from one alignment a chain")
      a3m.each_row(file, function(row, aligned, name)
         if is_query and row ~= sequence then file.fail "its query is not the chain's sequence" end
         local key = paths[2] and name .. " " .. row
         if not (is_query and rows[1]) and (seen[key] or path) == path then add(row, aligned, name) end
         if key then seen[key] = seen[key] or path end
         is_query = false
      end)
   end
   if not rows[1] then add(sequence, sequence, "") end
   local identical = next(species) and vk.scope(identities, types)
   for _, own in pairs(species) do
      table.sort(own, function(a, b) return identical[a] > identical[b] or identical[a] == identical[b] and a < b end)
   end
   return {rows = rows, types = types, species = species}
end

--- A match has a row of each distinct chain, or false. `chains` counts those with one, copies too, and `product`
--- multiplies their places in the files, where the best hits come first.
---@alias vlakern.PairedRow {chains: integer, product: number, species: string, rank: integer, [integer]: integer|false}

--- Adds a species' matches: its best rows of each chain together, then its second best, while all have one.
---@param matches vlakern.PairedRow[]
---@param species string
---@param entities {copies: integer}[]
---@param alignments vlakern.ChainAlignment[]
local function match_species(matches, species, entities, alignments)
   local chains, fewest = 0, math.maxinteger
   for place, alignment in ipairs(alignments) do
      local own = alignment.species[species]
      if own and #own > MOST_OF_A_SPECIES then return end
      if own then chains, fewest = chains + entities[place].copies, math.min(fewest, #own) end
   end
   for rank = 1, chains > 1 and fewest or 0 do
      local match = {chains = chains, product = 1.0, species = species, rank = rank}
      for place, alignment in ipairs(alignments) do
         match[place] = alignment.species[species] and alignment.species[species][rank] or false
         if match[place] then match.product = match.product * (match[place] - 1) ^ entities[place].copies end
      end
      matches[#matches + 1] = match
   end
end

---@param entities {copies: integer}[]
---@param alignments vlakern.ChainAlignment[]
---@return vlakern.PairedRow[]
local function all_matches(entities, alignments)
   local matches, met = {}, {}
   for _, alignment in ipairs(alignments) do
      for species in pairs(alignment.species) do
         if not met[species] then match_species(matches, species, entities, alignments) end
         met[species] = true
      end
   end
   table.sort(matches, function(a, b)
      if a.chains ~= b.chains then return a.chains > b.chains end
      if a.product ~= b.product then return a.product < b.product end
      if a.species ~= b.species then return a.species < b.species end
      return a.rank < b.rank
   end)
   return matches
end

--- Gives the distinct chains their own rows, and adds the paired ones after the query's.
---@param parts vlakern.JobParts
---@param alignments vlakern.ChainAlignment[]
---@param mode string?
local function fill(parts, alignments, mode)
   local is_paired = parts.entities[2] ~= nil and mode ~= "unpaired"
   local matches = is_paired and all_matches(parts.entities, alignments) or {}
   for i = 1, #matches do parts.paired[i + 1] = {} end
   for place, entity in ipairs(parts.entities) do
      local rows, types = alignments[place].rows, alignments[place].types
      local gaps, used = ("-"):rep(#entity.sequence), {[types[1]] = is_paired}
      for i, match in ipairs(matches) do
         parts.paired[i + 1][place], used[types[match[place]] or gaps] = rows[match[place]] or gaps, true
      end
      entity.own = {}
      for i = 1, is_paired and mode == "paired" and 0 or #rows do
         if not used[types[i]] then entity.own[#entity.own + 1], used[types[i]] = rows[i], true end
      end
   end
end

---@param chains string[]
---@param alignment_of fun(sequence: string): vlakern.ChainAlignment
---@param mode string?
---@return vlakern.Job
function pairing.job(chains, alignment_of, mode)
   local parts, alignments = job_layout.unaligned_parts(chains), {}
   for place, entity in ipairs(parts.entities) do
      alignments[place] = alignment_of(entity.sequence)
      entity.alone = alignments[place].rows[2] == nil
   end
   fill(parts, alignments, mode)
   local job, aligned = job_layout.for_multimer(parts), false
   for _, entity in ipairs(parts.entities) do aligned = aligned or not entity.alone end
   job.aligned = aligned and job.rows[2] ~= nil
   return job
end

return pairing
