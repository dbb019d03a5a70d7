-- The fold command: AlphaFold 2, from an alignment to ranked structures, under ColabFold's flags and file names.
local vk = require "vlakern"
local command = require "vlakern.command"
local flags = require "vlakern.commands.fold.flags"
local jobs = require "vlakern.formats.job"
local models = require "vlakern.commands.fold.models"
local predict = require "vlakern.commands.fold.predict"
local structure = require "vlakern.formats.structure"
local templates = require "vlakern.formats.templates"

local counted, report = command.counted, command.report

local UBIQUITIN = "MQIFVKTLTGKTITLEVEPSDTIENVKAKIQDKEGIPPDQQRLIFAGKQLEDGRTLSDYNIQKESTLHLVLRLRGG"

---@param job vlakern.Job
local function report_input(job)
   local lengths = {}
   for i, chain in ipairs(job.chains) do lengths[i] = ("%s %d"):format(structure.chain_name(i), #chain) end
   report("input", "%s%s", counted(#job.rows[1], "residue"),
      lengths[2] and (" in %d chains (%s)"):format(#lengths, table.concat(lengths, ", ")) or "")
   if job.aligned then
      report("alignment", "%s (%s dropped)", counted(#job.rows, "sequence"), counted(job.duplicates, "duplicate"))
   else
      report("alignment", "none: folding with no alignment, which for natural proteins is much less accurate")
   end
end

---@param job vlakern.Job
local function report_templates(job)
   for i, found in ipairs(job.templates) do
      local chain = structure.chain_name(i)
      if not found[1] then report("template", "for chain %s: none matches", chain) end
      for _, template in ipairs(found) do
         report("template", "for chain %s: %s, chain %s, covers %d of %d residues, %d identical", chain, template.file,
            template.chain, template.covered, #template.sequence, template.identical)
      end
   end
end

---@param options table
---@return vlakern.Job
local function read_job(options)
   if not options.input then return {name = "demo", chains = {UBIQUITIN}, rows = {UBIQUITIN}} end
   local job = jobs.read(options.input)
   return options.msa_mode and jobs.without_alignment(job) or job
end

--- A new name, so that the demo replaces nothing. Lua makes it in /tmp, whatever TMPDIR says.
---@return string
local function demo_folder()
   local unique, folder = os.tmpname(), os.getenv "TMPDIR" or ""
   os.remove(unique)
   return ("%s/vlakern-fold-%s"):format(folder ~= "" and folder or "/tmp", unique:match "%w+$")
end

---@param options table
local function run(options)
   flags.settle(options)
   local job = read_job(options)
   local chosen = models.choose(options, #job.chains > 1)
   if options.templates then job.templates = templates.find(options.custom_template_path, job.chains) end
   options.out = options.out or demo_folder()
   predict.prepare_folder(options.out, job)
   report("device", "%s (%s), %s", options.device, vk.device_name(options.device), options.dtype)
   report_input(job)
   if job.templates then report_templates(job) end
   predict.fold(job, chosen, options)
end

---@type vlakern.CommandSpec
return {
   name = "fold",
   description = "AlphaFold 2, from an alignment to 3-D structures. With no files, it is a demo on random weights.",
   epilog = [[
Examples:
   fold protein.a3m results
   fold complex.a3m results --num-models 1 --num-seeds 5 --data /data/alphafold
   fold protein.a3m results --templates --custom-template-path structures]],
   options = flags.declare,
   run = run,
}
