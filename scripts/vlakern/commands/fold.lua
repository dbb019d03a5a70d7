-- The fold command: AlphaFold 2, from alignments to ranked structures, under ColabFold's flags and file names.
local vk = require "vlakern"
local command = require "vlakern.command"
local files = require "vlakern.formats.files"
local flags = require "vlakern.commands.fold.flags"
local job_list = require "vlakern.formats.job_list"
local join_team = require "vlakern.commands.fold.team"
local models = require "vlakern.commands.fold.models"
local open_inputs = require "vlakern.commands.fold.inputs"
local plan = require "vlakern.commands.fold.plan"
local records = require "vlakern.commands.fold.records"
local screen = require "vlakern.commands.fold.screen"
local summary = require "vlakern.commands.fold.summary"

local UBIQUITIN = "MQIFVKTLTGKTITLEVEPSDTIENVKAKIQDKEGIPPDQQRLIFAGKQLEDGRTLSDYNIQKESTLHLVLRLRGG"

---@param options table
---@return vlakern.JobEntry[]
local function list_jobs(options)
   if not options.input then return {job_list.of_chains("demo", {UBIQUITIN})} end
   if files.same(options.input .. "/", options.out) then
      command.fail "OUT must not be INPUT, where the results would be taken for jobs"
   end
   local entries = job_list.read(options.input)
   return options.bait and job_list.pull_down(job_list.read(options.bait), entries) or entries
end

--- A new name, so that the demo replaces nothing. Lua makes it in /tmp, whatever TMPDIR says.
---@return string
local function demo_folder()
   local unique, folder = os.tmpname(), os.getenv "TMPDIR" or ""
   os.remove(unique)
   return ("%s/vlakern-fold-%s"):format(folder ~= "" and folder or "/tmp", unique:match "%w+$")
end

---@param options table
local function prepare(options)
   flags.settle(options)
   options.team = join_team(options.device, options.shard ~= nil)
   options.device = options.team.device or options.device
   -- Every rank reads the same list.
   if options.team.rank > 0 then options.listener = vk.on_note(function() end) end
end

--- No rank starts until all have seen the folder, so they agree on what is left.
---@param team fold.Team
---@param planned fold.Planned[]
local function agree(team, planned)
   local lines = {}
   for i, one in ipairs(planned) do lines[i] = one.stem .. " " .. one.entry.residues end
   if not team.begin(table.concat(lines, "\n")) then
      command.fail "the ranks see different jobs: INPUT and OUT must be on a disk that all the hosts share"
   end
end

---@param options table
local function run(options)
   local team, entries = options.team, list_jobs(options)
   options.is_screen, options.out = entries[2] ~= nil, options.out or demo_folder()
   if not options.is_screen and entries[1].fault then command.fail("%s", entries[1].fault) end
   local chosen, inputs = models.open(entries, options), open_inputs(options)
   if options.listener then vk.on_note(options.listener) end
   if options.memory then vk.memory.limit(math.floor(options.memory * 2 ^ 30), {device = options.device}) end
   files.make_folder(options.out)
   files.check_writable(options.out .. "/summary.csv")
   local earlier, planned, overview = records.survey(options.out), plan(entries, options)
   agree(team, planned)
   if team.rank == 0 and (options.is_screen or not planned[1]) then command.report("jobs", "%s", overview) end
   command.report("device", "%s (%s), %s%s", team.device or options.device, vk.device_name(options.device),
      options.dtype, team.size > 1 and (", for rank %d of %d"):format(team.rank, team.size) or "")
   local failed = screen({planned = planned, options = options, team = team, inputs = inputs, models = chosen}, earlier)
   if team.rank == 0 then
      -- Another shard may be writing its own draft of the summary.
      if not options.shard then records.remove_drafts(options.out, earlier.index) end
      summary.write(options.out)
      if options.is_screen then command.report("summary", "%s/summary.csv and index.html", options.out) end
   end
   team.finish()
   if failed > 0 then command.fail("%d of %s failed", failed, command.counted(#planned, "job")) end
end

---@type vlakern.CommandSpec
return {
   name = "fold",
   description = "AlphaFold 2, from alignments to 3-D structures. With no files, it is a demo on random weights.",
   epilog = [[
Examples:
   fold protein.a3m results
   fold complex.a3m results --num-models 1 --num-seeds 5 --data /data/alphafold
   fold protein.a3m results --templates --custom-template-path structures
   fold prey.fasta results --bait bait.fasta --msas alignments --num-models 1
   fold designs results --initial-guess --template-chains B --num-models 1]],
   options = flags.declare,
   prepare = prepare,
   run = run,
}
