-- What AlphaFold folds: the chains, and an alignment that spans them all.
require "vlakern"
local check = require "vlakern.check"
local job_file = require "vlakern.formats.job_file"
local job_layout = require "vlakern.formats.job_layout"
local pairing = require "vlakern.formats.pairing"
local read_sequences = require "vlakern.formats.sequences"

local job = {}

---@class vlakern.Guess
---@field positions vlakern.Tensor [residues, 37, 3]
---@field mask vlakern.Tensor [residues, 37]
---@field lacks string[] the names of the chains that it does not have

---@class vlakern.Job
---@field chains string[] one sequence for every copy
---@field rows string[] A3M rows that span the chains; the first is the chains joined
---@field templates vlakern.Template[][]? for each chain
---@field guess vlakern.Guess?
---@field name string? a lone FASTA record's title, or else the file's name without its ending
---@field aligned boolean? false where the file held nothing but the query
---@field duplicates integer? how many rows were dropped as repeats
---@field parts vlakern.JobParts? of a complex

--- A job that `read` gave, as ColabFold lays a complex out for a monomer model: each copy has its chain's own rows to
--- itself, and none is dropped.
--- ```lua fragment
--- local job = require "vlakern.formats.job"
--- local complex = job.for_monomer_model(job.read "complex.a3m")
--- ```
---@param given vlakern.Job
---@return vlakern.Job
function job.for_monomer_model(given)
   local parts = check.type("job", given, "table").parts
   if not (parts and given.chains[2]) then return given end
   local laid_out = {}
   for key, value in pairs(given) do laid_out[key] = value end
   laid_out.rows = job_layout.rows_for_monomer(parts)
   return laid_out
end

--- The job that a FASTA of its chains would give.
---@param given vlakern.Job
---@return vlakern.Job
function job.without_alignment(given)
   local bare = job_layout.for_multimer(job_layout.unaligned_parts(check.type("job", given, "table").chains))
   bare.name, bare.aligned, bare.duplicates = given.name, false, 0
   return bare
end

--- A job from one alignment a chain, whose rows are paired by species as in AlphaFold-Multimer. `alignments` has the
--- path for each sequence, or several; a chain with none stands alone. `mode` is ColabFold's `--pair-mode`.
--- ```lua fragment
--- local job = require("vlakern.formats.job").paired({"MKVLA", "GWEPT"}, {MKVLA = "a.a3m", GWEPT = "b.a3m"})
--- print(#job.parts.paired, #job.rows)
--- ```
---@param chains string[] a sequence for every copy
---@param alignments table<string, string|string[]>
---@param mode "unpaired_paired"|"paired"|"unpaired"?
---@return vlakern.Job
function job.paired(chains, alignments, mode)
   check.type("alignments", alignments, "table")
   if not check.type("chains", chains, "table")[1] then check.fail "chains must list at least one sequence" end
   for _, chain in ipairs(chains) do check.type("every chain", chain, "string") end
   return pairing.job(chains, function(sequence)
      local paths = alignments[sequence] or {}
      return pairing.read(sequence, type(paths) == "table" and paths or {paths})
   end, mode and check.choice("mode", mode, pairing.MODES))
end

--- Reads what to fold: one chain's alignment as `alignment.read` does, ColabFold's A3M for a complex, or a FASTA record
--- whose chains are joined by ":".
--- ```lua fragment
--- local job = require("vlakern.formats.job").read "complex.a3m"
--- print(#job.chains, #job.rows)
--- ```
---@param path string
---@return vlakern.Job
function job.read(path) return job_file.to_job(read_sequences(path), path) end

return check.publish(job, "vlakern.formats.job")
