-- What the command says of a job before it folds it.
local counted = require("vlakern.command").counted
local structure = require "vlakern.formats.structure"

local describe = {}

--- The names of the chains that were to be paired, and have no alignment.
---@param job vlakern.Job
---@return string[]
function describe.chains_alone(job)
   local names, place = {}, 0
   for _, entity in ipairs(job.parts and job.parts.entities or {}) do
      for _ = 1, entity.copies do
         place = place + 1
         names[#names + 1] = entity.alone and structure.chain_name(place) or nil
      end
   end
   return names
end

--- How many rows span several distinct chains, besides the query; nil where there is only one of those.
---@param job vlakern.Job
---@return integer?
function describe.paired_rows(job) return job.parts and job.parts.entities[2] and #job.parts.paired - 1 or nil end

---@param job vlakern.Job
---@return string
local function alignment(job)
   if not job.aligned then
      return "none: folding with no alignment, which for natural proteins is much less accurate"
   end
   local paired, alone = describe.paired_rows(job), describe.chains_alone(job)
   return counted(#job.rows, "sequence") .. (job.duplicates and (" (%s dropped)"):format(counted(job.duplicates,
      "duplicate")) or "") .. (paired and (", %d paired"):format(paired) or "")
      .. (alone[1] and "; none for chain " .. table.concat(alone, ", ") or "")
end

---@param job vlakern.Job
---@param report fun(label: string, format: string, ...: any)
function describe.job(job, report)
   local lengths = {}
   for i, chain in ipairs(job.chains) do lengths[i] = ("%s %d"):format(structure.chain_name(i), #chain) end
   report("input", "%s%s", counted(#job.rows[1], "residue"),
      lengths[2] and (" in %d chains (%s)"):format(#lengths, table.concat(lengths, ", ")) or "")
   report("alignment", "%s", alignment(job))
   for i, found in ipairs(job.templates or {}) do
      local chain = structure.chain_name(i)
      if not found[1] then report("template", "for chain %s: none", chain) end
      for _, template in ipairs(found) do
         report("template", "for chain %s: %s, chain %s, covers %d of %d residues, %d identical", chain, template.file,
            template.chain, template.covered, #template.sequence, template.identical)
      end
   end
   if job.guess then
      report("guess", "%d of %d residues have atoms%s", job.guess.mask:amax(2):sum():item(), #job.rows[1],
         job.guess.lacks[1] and "; none for chain " .. table.concat(job.guess.lacks, ", ") or "")
   end
end

return describe
