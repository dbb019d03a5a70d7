-- Folding one job with each model and seed, and writing its files.
local vk = require "vlakern"
local command = require "vlakern.command"
local duration = require("vlakern.workbench.common").duration
local files = require "vlakern.formats.files"
local internal = require "vlakern.internal"
local jobs = require "vlakern.formats.job"
local models = require "vlakern.commands.fold.models"
local page = require "vlakern.commands.fold.page"
local scores = require "vlakern.commands.fold.scores"
local structure = require "vlakern.formats.structure"

local report = command.report
local predict = {}

local TEMPLATE_ROWS = 4
-- In bytes. With the longest ending, a file's name stays under the usual limit of 255.
local LONGEST_NAME = 140

---@class fold.Prediction: alphafold.Result
---@field tag string such as alphafold2_ptm_model_3_seed_000
---@field score number what ranks it
---@field files {kind: string, ending: string}[]

--- One job's run.
---@class fold.Run
---@field job vlakern.Job
---@field options table
---@field stem string what the files' paths start with
---@field ranked fold.Prediction[] on the CPU, best first; only that one keeps its atoms and PAE
---@field rank string? the score that they are ranked by

--- The job's name as part of a file's: as in ColabFold, "_" replaces all but letters, digits, "." and "-".
---@param job vlakern.Job
---@return string
local function file_name(job)
   local is_text = utf8.len(job.name) ~= nil
   local name = job.name:gsub(is_text and "[^%w.\128-\255-]" or "[^%w.-]", "_"):gsub("^[.-]", "_")
   return #name > LONGEST_NAME and name:sub(1, utf8.offset(name, 0, LONGEST_NAME + 1) - 1) or name
end

--- Makes the folder for a job's files, and raises now if they could not be written there.
---@param folder string
---@param job vlakern.Job
function predict.prepare_folder(folder, job)
   files.make_folder(folder)
   files.check_writable(("%s/%s.html"):format(folder, file_name(job)))
end

---@param run fold.Run
---@param file {kind: string, ending: string}
---@param tag string
---@return string
local function path_of(run, file, tag) return ("%s_%s_%s.%s"):format(run.stem, file.kind, tag, file.ending) end

--- A copy of what is written of a result, which outlives the model's scopes.
---@param result alphafold.Result
---@param ... string the tensors to copy
---@return fold.Prediction
local function kept_on_host(result, ...)
   local copy = {}
   for key, value in pairs(result) do copy[key] = not vk.is_tensor(value) and value or nil end
   for _, key in ipairs {...} do copy[key] = result[key] and result[key]:to("cpu", "float32"):clone():keep() end
   return copy
end

---@param result table
---@param ... string
local function release(result, ...)
   for _, key in ipairs {...} do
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
      return path_of(run, prediction.files[#prediction.files], prediction.tag)
   end
   local function write_structure(result, infix)
      local overflow = not run.options.mmcif and structure.pdb_overflow(result)
      if overflow then report("note", "writing mmCIF, since PDB's columns cannot hold %s", overflow) end
      structure.write(new_path("unrelaxed", infix .. ((run.options.mmcif or overflow) and "cif" or "pdb")), result)
   end
   write_structure(prediction, "")
   files.replace(new_path("scores", "json"), scores.json(prediction))
   for _, pass in ipairs(passes) do
      write_structure(pass, ("r%d."):format(pass.recycle))
      release(pass, "positions", "atom_mask", "plddt")
   end
end

---@param ranked fold.Prediction[]
---@param prediction fold.Prediction
local function insert_by_score(ranked, prediction)
   local place = #ranked + 1
   while place > 1 and ranked[place - 1].score < prediction.score do place = place - 1 end
   table.insert(ranked, place, prediction)
   if ranked[2] then release(ranked[math.max(place, 2)], "positions", "atom_mask", "pae") end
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
   local passes, start = {}, vk.clock()
   local bar = command.progress "blocks"
   function settings.progress(done, total)
      bar(done, total)
      if done == total then bar = command.progress "blocks" end
   end
   function settings.on_pass(result)
      report("pass", "%s recycle=%d %s%s (%s)", tag, result.recycle, scores.summary(result),
         result.recycle > 0 and (" tol=%.3g"):format(result.change) or "", duration(vk.clock() - start))
      passes[#passes + 1] = run.options.save_recycles and kept_on_host(result, "positions", "atom_mask", "plddt") or nil
      start = vk.clock()
   end
   local prediction = kept_on_host(model(job, settings), "positions", "atom_mask", "plddt", "pae")
   prediction.tag, prediction.score, prediction.files = tag, scores.RANKINGS[run.rank](prediction), {}
   write_prediction(run, prediction, passes)
   insert_by_score(run.ranked, prediction)
end

---@param run fold.Run
---@return boolean
local function is_good_enough(run)
   return run.ranked[1] ~= nil and run.ranked[1].score > (run.options.stop_at_score or math.huge)
end

---@param run fold.Run
---@param choice fold.Choice
local function run_model(run, choice)
   local options, model = run.options, models.load(choice, run.options)
   local settings, job = settings_for(run, model), model.multimer and run.job or jobs.for_monomer_model(run.job)
   report("model", "%s%s", choice.path or "random weights, so the shape means nothing",
      job.templates and not model.has_templates and ", which takes no templates" or "")
   for i = 1, options.num_seeds do
      settings.seed = options.random_seed + i - 1
      vk.scope(run_seed, run, model, job, settings,
         ("%s_model_%d_seed_%03d"):format(models.type_of(model), choice.number, settings.seed))
      if is_good_enough(run) then break end
   end
end

--- Puts the ranks into the files' names, and tells of ranked files that are not this run's.
---@param run fold.Run
local function name_by_rank(run)
   local ours, others = {}, 0
   for rank, prediction in ipairs(run.ranked) do
      local tag = ("rank_%03d_%s"):format(rank, prediction.tag)
      for _, file in ipairs(prediction.files) do
         local path = path_of(run, file, tag)
         local renamed, message = os.rename(path_of(run, file, prediction.tag), path)
         if not renamed then command.fail("%s: cannot write: %s", path, message) end
         ours[path] = true
      end
      report("ranked", "%s %s", tag, scores.summary(prediction))
   end
   for _, name in ipairs(internal.list_folder(run.options.out) or {}) do
      local path = run.options.out .. "/" .. name
      if path:match "^(.*)_unrelaxed_rank_" == run.stem and not ours[path] then others = others + 1 end
   end
   if others > 0 then
      report("note", "the folder also holds %s of an earlier run, which this ranking leaves out",
         command.counted(others, "ranked structure"))
   end
end

--- Folds a job, with one model in memory at a time, and writes its files into the folder `options.out`.
---@param job vlakern.Job
---@param chosen fold.Choice[]
---@param options table the command's
---@return fold.Prediction[] ranked with their scores and pLDDT
function predict.fold(job, chosen, options)
   local run = {job = job, options = options, stem = options.out .. "/" .. file_name(job), ranked = {}}
   for i, choice in ipairs(chosen) do
      -- No scope frees a model's layers.
      if i > 1 then collectgarbage() end
      vk.scope(run_model, run, choice)
      if is_good_enough(run) then break end
   end
   name_by_rank(run)
   local best = run.ranked[1]
   if best.pae then files.replace(run.stem .. "_predicted_aligned_error_v1.json", scores.pae_json(best.pae)) end
   files.replace(run.stem .. ".html", vk.scope(page, job, run.ranked, run.rank, not chosen[1].path))
   report("wrote", "%s", path_of(run, best.files[1], "rank_001_" .. best.tag))
   report("page", "%s.html", run.stem)
   release(best, "positions", "atom_mask", "pae")
   return run.ranked
end

return predict
