-- From an entry of the list to the job that is folded: its alignment, its templates and its initial guess.
local vk = require "vlakern"
local amino_acids = require "vlakern.formats.amino_acids"
local command = require "vlakern.command"
local job_file = require "vlakern.formats.job_file"
local job_list = require "vlakern.formats.job_list"
local jobs = require "vlakern.formats.job"
local pairing = require "vlakern.formats.pairing"
local structure = require "vlakern.formats.structure"
local templates = require "vlakern.formats.templates"

local REMEMBERED = 8

--- `read`, which remembers its latest results by its first argument. A bait's or a target's comes up in every job.
---@generic F: function
---@param read F
---@return F
local function remembering(read)
   local latest = {}
   return function(key, ...)
      local found
      for i, known in ipairs(latest) do
         if known.key == key then found = table.remove(latest, i) end
      end
      table.insert(latest, 1, found or {key = key, value = read(...)})
      latest[REMEMBERED + 1] = nil
      return latest[1].value
   end
end

--- A structure's chains for a job's: those of equal sequence, and for the rest, in order, those of equal length.
---@param chains string[]
---@param given vlakern.Chain[]
---@return vlakern.Chain[]
local function match_chains(chains, given)
   local matched, taken = {}, {}
   for _, key in ipairs {tostring, string.len} do
      for place, sequence in ipairs(chains) do
         for _, chain in ipairs(given) do
            if not matched[place] and not taken[chain] and key(chain.sequence) == key(sequence) then
               matched[place], taken[chain] = chain, true
            end
         end
      end
   end
   return matched
end

---@param chains string[]
---@param path string
---@param given vlakern.Chain[]
---@return vlakern.Guess
local function guess_from(chains, path, given)
   local matched, positions, masks, lacks, on_host = match_chains(chains, given), {}, {}, {}, {device = "cpu"}
   for place, sequence in ipairs(chains) do
      local chain, atoms = matched[place], #amino_acids.ATOMS
      positions[place] = chain and chain.positions or vk.zeros({#sequence, atoms, 3}, on_host)
      masks[place] = chain and chain.mask or vk.zeros({#sequence, atoms}, on_host)
      lacks[#lacks + 1] = not chain and structure.chain_name(place) or nil
   end
   if #lacks == #chains then command.fail("%s: no chain has the sequence or the length of one of the job's", path) end
   return {positions = vk.cat(positions, 1), mask = vk.cat(masks, 1), lacks = lacks}
end

---@param chains string[]
---@return vlakern.Job
local function unaligned(chains) return jobs.without_alignment {chains = chains, rows = {}} end

---@class fold.Inputs
---@field options table
---@field library table<string, string[]> the paths in --msas, by their queries
---@field alignment fun(key: string, sequence: string, paths: string[]): vlakern.ChainAlignment
---@field structure fun(key: string, path: string): vlakern.Chain[]
---@field templates fun(key: string, path: string, sequences: string[]): vlakern.Template[][]
local Inputs = {}
Inputs.__index = Inputs

--- Each chain takes the alignment that came with it, or else the library's.
---@param chains string[]
---@param halves vlakern.JobEntry[]
---@return vlakern.Job
function Inputs:paired(chains, halves)
   local found = false
   local job = pairing.job(chains, function(sequence)
      local paths = self.library[sequence] or {}
      for _, half in ipairs(halves) do
         if half.path and half.input == sequence then paths = {half.path} end
      end
      found = found or paths[1] ~= nil
      return self.alignment(sequence .. "\0" .. table.concat(paths, "\0"), sequence, paths)
   end, self.options.pair_mode)
   if self.options.msas and not found then
      command.fail("%s: no alignment there has the sequence of a chain of the job as its query", self.options.msas)
   end
   return job
end

---@param entry vlakern.JobEntry
---@return vlakern.Job
function Inputs:aligned(entry)
   local options, chains = self.options, entry.chains --[[@as string[] ]]
   if entry.path then
      local job = entry.file and job_file.to_job(entry.file, entry.path) or jobs.read(entry.path)
      entry.file = nil
      if entry.is_complex and chains and not job.chains[2] then
         command.fail("%s: it is one chain's alignment, and the job has %d: use --msas", entry.path, #chains)
      elseif chains and table.concat(job.chains, ":") ~= table.concat(unaligned(chains).chains, ":") then
         command.fail("%s: its query is not the job's sequence", entry.path)
      elseif job.chains[2] and job.aligned and (options.pair_mode or pairing.MODES[1]) ~= pairing.MODES[1] then
         command.fail("%s: its rows are paired already, so --pair-mode cannot apply", entry.path)
      end
      if not options.msa_mode and (job.aligned or not options.msas) then return job end
      chains = job.chains
   end
   if not options.msa_mode and (options.msas or entry.halves) then return self:paired(chains, entry.halves or {}) end
   return unaligned(chains)
end

--- Without a folder of templates, the chains of --template-chains take the job's own structure.
---@param entry vlakern.JobEntry
---@param chains string[]
---@return vlakern.Template[][]
function Inputs:templates_of(entry, chains)
   local path = self.options.custom_template_path or entry.structure
      or command.fail "--template-chains needs --custom-template-path, or structures as INPUT"
   local names, place_of, found, places, sequences = {}, {}, {}, {}, {}
   for place in ipairs(chains) do
      names[place] = structure.chain_name(place)
      place_of[names[place]], found[place] = place, {}
   end
   for i, name in ipairs(self.options.template_chains or names) do
      places[i] = place_of[name] or command.fail("--template-chains names %s, and the job has no such chain", name)
      sequences[i] = chains[places[i]]
   end
   for i, own in ipairs(self.templates(path .. "\0" .. table.concat(sequences, ":"), path, sequences)) do
      found[places[i]] = own
   end
   return found
end

--- It works on the CPU alone.
---@param entry vlakern.JobEntry
---@return vlakern.Job
function Inputs:read(entry)
   if entry.fault then command.fail("%s", entry.fault) end
   local options, job = self.options, self:aligned(entry)
   job.name = entry.name
   if options.templates or options.template_chains then job.templates = self:templates_of(entry, job.chains) end
   if options.initial_guess then
      local path = options.initial_guess[1] or entry.structure
         or command.fail "--initial-guess needs a file, or structures as INPUT"
      job.guess = guess_from(job.chains, path, self.structure(path, path))
   end
   return job
end

--- The files that all the jobs share are tried now, so that a mistake in one does not fail each job in turn.
---@param options table
---@return fold.Inputs
return function(options)
   local library = options.msas and job_list.alignments_in(options.msas) or {}
   local inputs = setmetatable({options = options, library = library, alignment = remembering(pairing.read),
      structure = remembering(structure.read), templates = remembering(templates.find)}, Inputs)
   local guess = options.initial_guess and options.initial_guess[1]
   if guess then inputs.structure(guess, guess) end
   if options.is_screen and options.custom_template_path then templates.find(options.custom_template_path, {}) end
   return inputs
end
