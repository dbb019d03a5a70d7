-- Folding one job with a model and each seed, and writing its files.
local vk = require "vlakern"
local alphafold = require "vlakern.models.alphafold"
local command = require "vlakern.command"
local duration = require("vlakern.workbench.common").duration
local files = require "vlakern.formats.files"
local jobs = require "vlakern.formats.job"
local models = require "vlakern.commands.fold.models"
local page = require "vlakern.commands.fold.page"
local records = require "vlakern.commands.fold.records"
local scores = require "vlakern.commands.fold.scores"
local structure = require "vlakern.formats.structure"

local predict = {}

local TEMPLATE_ROWS = 4
local LARGE = {"positions", "atom_mask", "pae", "chain_tm"}

---@class fold.Prediction: alphafold.Result
---@field tag string such as alphafold2_ptm_model_3_seed_000
---@field score number what ranks it
---@field files {kind: string, ending: string}[]
---@field interfaces alphafold.Interface[]

--- One job's run.
---@class fold.Run
---@field entry vlakern.JobEntry
---@field job vlakern.Job
---@field options table
---@field stem string what its files' names start with
---@field earlier fold.Earlier?
---@field report fun(label: string, format: string, ...: any)
---@field later fun(work: function) puts work off, and drops it if the job fails first
---@field meanwhile fun(chances: integer) does some of that work
---@field ranked fold.Prediction[] those written, on the CPU, best first; only that one keeps its atoms and PAE
---@field rank string? the score that they are ranked by
---@field good_enough boolean? one has passed --stop-at-score
---@field is_random boolean? the weights were
---@field cause string? of its failure

---@param run fold.Run
---@param file {kind: string, ending: string}
---@param tag string
---@return string
local function name_of(run, file, tag) return ("%s_%s_%s.%s"):format(run.stem, file.kind, tag, file.ending) end

--- A copy of what is written of a result, which outlives the model's scopes.
---@param result alphafold.Result
---@param keys string[] the tensors to copy, besides pLDDT
---@return fold.Prediction
local function kept_on_host(result, keys)
   local copy = {}
   for key, value in pairs(result) do copy[key] = not vk.is_tensor(value) and value or nil end
   for _, key in ipairs {"plddt", table.unpack(keys)} do
      copy[key] = result[key] and result[key]:to("cpu", "float32"):clone():keep()
   end
   return copy
end

---@param result table
local function release(result)
   for _, key in ipairs(LARGE) do
      if result[key] then result[key]:free() end
      result[key] = nil
   end
end

--- Writes a prediction's files under its tag. They get their ranks once all are known.
---@param run fold.Run
---@param prediction fold.Prediction
---@param passes alphafold.Result[]
local function write_prediction(run, prediction, passes)
   local function new_path(kind, ending)
      table.insert(prediction.files, {kind = kind, ending = ending})
      return run.options.out .. "/" .. name_of(run, prediction.files[#prediction.files], prediction.tag)
   end
   local function write_structure(result, infix)
      local overflow = not run.options.mmcif and structure.pdb_overflow(result)
      if overflow then run.report("note", "writing mmCIF, since PDB's columns cannot hold %s", overflow) end
      structure.write(new_path("unrelaxed", infix .. ((run.options.mmcif or overflow) and "cif" or "pdb")), result)
   end
   -- An earlier run's files are about to be replaced.
   records.remove(run.options.out, run.stem, "done")
   prediction.interfaces = prediction.pae and alphafold.interfaces(prediction) or {}
   write_structure(prediction, "")
   files.replace(new_path("scores", "json"), scores.json(prediction))
   for _, pass in ipairs(passes) do
      write_structure(pass, ("r%d."):format(pass.recycle))
      release(pass)
   end
end

---@param ranked fold.Prediction[]
---@param prediction fold.Prediction
local function insert_by_score(ranked, prediction)
   local place = #ranked + 1
   while place > 1 and ranked[place - 1].score < prediction.score do place = place - 1 end
   table.insert(ranked, place, prediction)
   if ranked[2] then release(ranked[math.max(place, 2)]) end
end

--- The model's options, but for the seed. It also settles what the run ranks by.
---@param run fold.Run
---@param model alphafold.Model
---@return table
local function settings_for(run, model)
   local options, has_interface = run.options, model.has_pae and #run.job.chains > 1
   local own_rank = has_interface and "multimer" or "plddt"
   run.rank = options.rank or own_rank
   if run.rank ~= "plddt" and not model.has_pae then
      command.fail("--rank %s needs weights with a PAE head: _ptm or multimer", run.rank)
   elseif (run.rank == "iptm" or run.rank == "multimer") and not has_interface then
      command.fail("--rank %s needs a complex, and this job has one chain", run.rank)
   end
   local reserved = run.job.templates and model.has_templates and not model.multimer and TEMPLATE_ROWS or 0
   if options.max_seq and options.max_seq <= reserved then
      command.fail("--max-seq must be more than the %d rows that templates take, got %d", reserved, options.max_seq)
   end
   -- Between passes, the model knows only its own score.
   local stop_at_score = run.rank == own_rank and options.stop_at_score or nil
   return {clusters = options.max_seq and options.max_seq - reserved or options.clusters, extra = options.extra,
      recycles = options.num_recycle, tolerance = options.recycle_early_stop_tolerance, sample = not options.no_sample,
      stop_at_score = stop_at_score and stop_at_score / (has_interface and 100 or 1)}
end

--- Nothing is written until the last pass has turned out finite.
---@param run fold.Run
---@param model alphafold.Model
---@param job vlakern.Job
---@param settings table
---@param tag string
local function run_seed(run, model, job, settings, tag)
   local passes, start, chances = {}, vk.clock(), math.min((settings.recycles or 3) + 1, 3)
   if not run.options.is_screen then
      local bar = command.progress "blocks"
      function settings.progress(done, total)
         bar(done, total)
         if done == total then bar = command.progress "blocks" end
      end
   end
   function settings.meanwhile() run.meanwhile(chances) end
   function settings.on_pass(result)
      run.report("pass", "%s recycle=%d %s%s (%s%s)", tag, result.recycle, scores.summary(result),
         result.recycle > 0 and (" tol=%.3g"):format(result.change) or "", duration(vk.clock() - start),
         result.in_pieces and ", in pieces" or "")
      passes[#passes + 1] = run.options.save_recycles and kept_on_host(result, {"positions", "atom_mask"}) or nil
      start, chances = vk.clock(), chances - 1
   end
   local prediction = kept_on_host(model(job, settings), LARGE)
   prediction.tag, prediction.score, prediction.files = tag, scores.RANKINGS[run.rank](prediction), {}
   run.good_enough = prediction.score > (run.options.stop_at_score or math.huge)
   run.later(function()
      write_prediction(run, prediction, passes)
      insert_by_score(run.ranked, prediction)
   end)
end

--- Folds the job with each seed. `before_last` is called ahead of the last of them.
---@param run fold.Run
---@param choice fold.Choice
---@param loaded fold.Loaded
---@param before_last function?
function predict.fold(run, choice, loaded, before_last)
   local options, model = run.options, loaded.model
   local settings, job = settings_for(run, model), model.multimer and run.job or jobs.for_monomer_model(run.job)
   settings.memory, run.is_random = loaded.room, not choice.path
   run.report("model", "%s%s", choice.path or "random weights, so the shape means nothing",
      job.templates and not model.has_templates and ", which takes no templates" or "")
   for i = 1, options.num_seeds do
      if before_last and i == options.num_seeds then before_last() end
      settings.seed = options.random_seed + i - 1
      vk.scope(run_seed, run, model, job, settings,
         ("%s_model_%d_seed_%03d"):format(models.type_of(model), choice.number, settings.seed))
      if run.good_enough or run.cause then break end
   end
end

--- Puts the ranks into the files' names, and tells of ranked files that are not this run's.
---@param run fold.Run
local function name_by_rank(run)
   local folder, ours, others = run.options.out .. "/", {}, 0
   for rank, prediction in ipairs(run.ranked) do
      local tag = ("rank_%03d_%s"):format(rank, prediction.tag)
      for _, file in ipairs(prediction.files) do
         local name = name_of(run, file, tag)
         local renamed, message = os.rename(folder .. name_of(run, file, prediction.tag), folder .. name)
         if not renamed then command.fail("%s: cannot write: %s", folder .. name, message) end
         ours[name] = true
      end
      run.report("ranked", "%s %s", tag, scores.summary(prediction))
   end
   for _, name in ipairs(run.earlier and run.earlier.ranked or {}) do others = others + (ours[name] and 0 or 1) end
   if others > 0 then
      run.report("note", "the folder also holds %s of an earlier run, which this ranking leaves out",
         command.counted(others, "ranked structure"))
   end
end

--- Ranks the predictions, and writes the job's own files.
---@param run fold.Run
---@return string # the name of the best structure's file
function predict.finish(run)
   name_by_rank(run)
   local best, stem = run.ranked[1], run.options.out .. "/" .. run.stem
   if best.pae then files.replace(stem .. "_predicted_aligned_error_v1.json", scores.pae_json(best.pae)) end
   files.replace(stem .. ".html", vk.scope(page, run.job, run.ranked, run.rank, run.is_random))
   release(best)
   return name_of(run, best.files[1], "rank_001_" .. best.tag)
end

return predict
