-- Which of the listed jobs this run folds, and in what order.
local command = require "vlakern.command"
local flags = require "vlakern.commands.fold.flags"
local records = require "vlakern.commands.fold.records"

local counted = command.counted

---@class fold.Planned
---@field entry vlakern.JobEntry
---@field stem string
---@field taken boolean? its name is that of another job, whose results the folder holds

--- The longest come first, so that the ranks end together and a shard gets its part of each length.
---@param entries vlakern.JobEntry[]
---@return fold.Planned[]
local function longest_first(entries)
   local all = {}
   for i, stem in ipairs(records.stems(entries)) do all[i] = {entry = entries[i], stem = stem, place = i} end
   table.sort(all, function(a, b)
      if a.entry.residues ~= b.entry.residues then return a.entry.residues > b.entry.residues end
      return a.place < b.place
   end)
   return all
end

--- The jobs that are left to fold, and in words what became of the others.
---@param entries vlakern.JobEntry[]
---@param options table
---@return fold.Planned[]
---@return string
return function(entries, options)
   local shard, settings = options.shard or {1, 1}, flags.settings(options)
   local all, left, done, otherwise = longest_first(entries), {}, 0, 0
   for i = shard[1], #all, shard[2] do
      local planned = all[i]
      local record = not options.overwrite_existing_results and records.read(options.out, planned.stem, "done")
      planned.taken = record and (record.input or planned.entry.input) ~= planned.entry.input
      if record and not planned.taken then
         records.remove(options.out, planned.stem, "failed")
         done, otherwise = done + 1, otherwise + ((record.settings or settings) ~= settings and 1 or 0)
      else
         left[#left + 1] = planned
      end
   end
   return left, counted(#all, "job")
      .. (options.shard and (", of which shard %d/%d has %d"):format(shard[1], shard[2], #left + done) or "")
      .. (done > 0 and ("; %d done before%s, which --overwrite-existing-results would fold again"):format(done,
         otherwise > 0 and (" (%d with other options)"):format(otherwise) or "") or "")
end
