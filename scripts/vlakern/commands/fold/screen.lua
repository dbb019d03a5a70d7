-- Running a list of jobs: each rank takes the next, and a job's failure is its own.
local vk = require "vlakern"
local check = require "vlakern.check"
local command = require "vlakern.command"
local describe = require "vlakern.commands.fold.describe"
local flags = require "vlakern.commands.fold.flags"
local new_chores = require "vlakern.commands.fold.chores"
local predict = require "vlakern.commands.fold.predict"
local records = require "vlakern.commands.fold.records"
local scores = require "vlakern.commands.fold.scores"
local summary = require "vlakern.commands.fold.summary"

-- The counters that the ranks share.
local TAKEN, ENDED, WORK_DONE, FAILED = 1, 2, 3, 4
local SECONDS_BETWEEN_SUMMARIES = 300
-- A job this much shorter can use few of the blocks that the pool has kept.
local MUCH_SHORTER = 0.93

---@class fold.Screen
---@field planned fold.Planned[]
---@field options table
---@field team fold.Team
---@field inputs fold.Inputs
---@field models fold.Models
---@field earlier table<string, fold.Earlier>
---@field chores fold.Chores
---@field work integer of all the jobs
---@field start number
---@field summarized number when that last was
---@field pooled_for integer? the length of the job at which the pool was last emptied
---@field fatal string? an error in a chore that is no job's own
local Screen = {}
Screen.__index = Screen

--- A pass's time, but for a factor: the MSA's part, the pairs' and the triangles'.
---@param entry vlakern.JobEntry
---@return integer
local function work_of(entry) return entry.residues * (400 + entry.residues * (1000 + entry.residues) // 1000) + 1 end

---@param seconds number
---@return string
local function time_left(seconds)
   if seconds < 100 then return ("%.0f s"):format(seconds) end
   return seconds < 6000 and ("%.0f min"):format(seconds / 60) or ("%.1f h"):format(seconds / 3600)
end

--- Does part of a job's work, unless the job has failed. With only one job, its error is the command's.
---@param run fold.Run
---@param work function
function Screen:attempt(run, work, ...)
   if run.cause then return end
   if not self.options.is_screen then return work(...) end
   local succeeded, reason = check.attempt(work, ...)
   if self.fatal then command.fail("%s", self.fatal) end
   if not succeeded then run.cause = run.cause or reason:gsub("%s*\n%s*", " ") end
end

--- The run of the job at that place in the plan, which will be read in a chore.
---@param place integer
---@return fold.Run?
function Screen:take(place)
   local planned, options = self.planned[place], self.options
   if not planned then return nil end
   local run = {entry = planned.entry, stem = planned.stem, options = options, ranked = {},
      earlier = self.earlier[planned.stem]}
   function run.report(label, format, ...)
      command.report(label, "%s%s", options.is_screen and run.stem .. ": " or "", format:format(...))
   end
   function run.later(work) self.chores:add(function() self:attempt(run, work) end) end
   function run.meanwhile(chances)
      local succeeded, reason = check.attempt(self.chores.work, self.chores, chances)
      if succeeded then return end
      self.fatal = reason
      command.fail("%s", reason)
   end
   run.later(function()
      if planned.taken and not run.entry.fault then
         command.fail("%s holds the results of other sequences under the name %s: rename the job, or give "
            .. "--overwrite-existing-results", options.out, run.stem)
      end
      run.job = self.inputs:read(run.entry)
   end)
   return run
end

--- Writes the job's last files and its record, and tells how far the run has come.
---@param run fold.Run
function Screen:conclude(run)
   local options, team, record = self.options, self.team, nil
   self:attempt(run, function() record = summary.record_of(run, predict.finish(run)) end)
   record = record or {cause = run.cause}
   record.stem, record.name, record.input = run.stem, run.entry.name, run.entry.input
   record.settings = flags.settings(options)
   records.write(options.out, record)
   if not options.is_screen then
      command.report("wrote", "%s/%s", options.out, record.structure)
      return command.report("page", "%s/%s.html", options.out, run.stem)
   end
   if run.cause then
      team.add(FAILED, 1)
      io.stderr:write(("fold: %s failed: %s\n"):format(run.stem, run.cause))
   end
   local ended, done, now = team.add(ENDED, 1), team.add(WORK_DONE, work_of(run.entry)), vk.clock()
   command.report("progress", "%d of %d jobs, %s left; %s: %s", ended, #self.planned,
      time_left((now - self.start) * (self.work - done) / done), run.stem,
      run.cause and "failed" or scores.summary(run.ranked[1]))
   if team.rank == 0 and now - self.summarized > SECONDS_BETWEEN_SUMMARIES then
      summary.write(options.out)
      self.summarized = vk.clock()
   end
end

--- Folds a job, and gives the next. That is taken late, so that another rank may get there first.
---@param run fold.Run
---@return fold.Run?
function Screen:fold(run)
   local taken, following = false, nil
   local function take_next()
      if not taken then taken, following = true, self:take(self.team.size + self.team.add(TAKEN, 1)) end
   end
   if not (run.job or run.cause) then self.chores:work() end
   records.remove_drafts(self.options.out, run.earlier)
   self.pooled_for = self.pooled_for or run.entry.residues
   if run.entry.residues < MUCH_SHORTER * self.pooled_for then
      vk.memory.trim {device = self.options.device}
      self.pooled_for = run.entry.residues
   end
   local chosen = run.cause and {} or self.models:chosen(run.job.chains[2] ~= nil)
   if not run.cause then vk.scope(describe.job, run.job, run.report) end
   for i, choice in ipairs(chosen) do
      if run.cause or run.good_enough then break end
      self:attempt(run, predict.fold, run, choice, self.models:get(choice), i == #chosen and take_next or nil)
   end
   -- A card that has failed would fail every job.
   if run.cause then vk.synchronize() end
   self.chores:add(function() self:conclude(run) end)
   take_next()
   return following
end

--- Folds this rank's share of the jobs. After an error or Ctrl-C, what was folded is still written.
---@param given {planned: fold.Planned[], options: table, team: fold.Team, inputs: fold.Inputs, models: fold.Models}
---@param earlier table<string, fold.Earlier>
---@return integer failed how many jobs of all the ranks did; 0 but on rank 0
return function(given, earlier)
   local screen, team = setmetatable(given --[[@as fold.Screen]], Screen), given.team
   screen.chores, screen.earlier, screen.work = new_chores(), earlier, 0
   screen.start, screen.summarized = vk.clock(), vk.clock()
   for _, planned in ipairs(screen.planned) do screen.work = screen.work + work_of(planned.entry) end
   do
      local _ <close> = setmetatable({}, {__close = function() screen.chores:work(screen.fatal and math.huge) end})
      local run = screen:take(team.rank + 1)
      while run do run = screen:fold(run) end
   end
   return team.leave(FAILED)
end
