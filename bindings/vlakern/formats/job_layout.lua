-- A complex's distinct chains and their rows, laid out as one alignment over all its copies.
local job_layout = {}

-- AlphaFold-Multimer's limits.
local MOST_PAIRED, MOST_ROWS_OF_A_CHAIN = 1024, 2048

--- A distinct chain.
---@class vlakern.Entity
---@field sequence string
---@field copies integer
---@field own string[] its unpaired rows
---@field alone boolean? it was to be paired, and has no alignment

---@class vlakern.JobParts
---@field entities vlakern.Entity[]
---@field paired string[][] rows with a piece for each distinct chain; the first is the query

---@param piece string
---@return boolean
function job_layout.has_residues(piece) return piece:match "^[-a-z]*()" <= #piece end

--- As in ColabFold, equal chains come to stand together, and each is its own alignment.
---@param chains string[]
---@return vlakern.JobParts
function job_layout.unaligned_parts(chains)
   local entities, query, by_sequence = {}, {}, {}
   for _, sequence in ipairs(chains) do
      local entity = by_sequence[sequence] or {sequence = sequence, copies = 0, own = {sequence}}
      if entity.copies == 0 then entities[#entities + 1], query[#query + 1] = entity, sequence end
      entity.copies, by_sequence[sequence] = entity.copies + 1, entity
   end
   return {entities = entities, paired = {query[2] and query}}
end

--- The chains, and the first paired rows with each piece repeated for its copies.
---@param parts vlakern.JobParts
---@param most integer
---@return string[], string[]
local function chains_and_paired_rows(parts, most)
   local chains, rows = {}, {}
   for _, entity in ipairs(parts.entities) do
      for _ = 1, entity.copies do chains[#chains + 1] = entity.sequence end
   end
   for i = 1, math.min(#parts.paired, most) do
      local repeated = {}
      for place, entity in ipairs(parts.entities) do repeated[place] = parts.paired[i][place]:rep(entity.copies) end
      rows[i] = table.concat(repeated)
   end
   return chains, rows
end

--- AlphaFold-Multimer's layout: a chain's own rows span all its copies.
---@param parts vlakern.JobParts
---@return vlakern.Job
function job_layout.for_multimer(parts)
   local chains, rows = chains_and_paired_rows(parts, MOST_PAIRED)
   local paired, before, after = #rows, 0, #table.concat(chains)
   for place, entity in ipairs(parts.entities) do
      local room, width = MOST_ROWS_OF_A_CHAIN, #entity.sequence * entity.copies
      for i = 1, paired do room = room - (job_layout.has_residues(parts.paired[i][place]) and 1 or 0) end
      local left, right = ("-"):rep(before), ("-"):rep(after - width)
      for i = 1, math.min(#entity.own, room) do rows[#rows + 1] = left .. entity.own[i]:rep(entity.copies) .. right end
      before, after = before + width, after - width
   end
   return {chains = chains, rows = rows, parts = parts}
end

--- ColabFold's for a monomer model: each copy has its chain's own rows to itself, and none is dropped.
---@param parts vlakern.JobParts
---@return string[]
function job_layout.rows_for_monomer(parts)
   local chains, rows = chains_and_paired_rows(parts, math.maxinteger)
   rows[1] = table.concat(chains)
   local before = 0
   for _, entity in ipairs(parts.entities) do
      for _ = 1, entity.copies do
         local left, right = ("-"):rep(before), ("-"):rep(#rows[1] - before - #entity.sequence)
         for _, piece in ipairs(entity.own) do rows[#rows + 1] = left .. piece .. right end
         before = before + #entity.sequence
      end
   end
   return rows
end

return job_layout
