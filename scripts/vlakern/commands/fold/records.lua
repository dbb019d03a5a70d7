-- The folder of results: each job's name in it, and the record of how the job ended.
local files = require "vlakern.formats.files"
local internal = require "vlakern.internal"

local records = {}

-- In bytes. With the longest ending, a file's name stays under the usual limit of 255.
local LONGEST_NAME = 140
-- What follows a job's name in those of its files.
local ENDINGS = {"_unrelaxed_rank_%d+_alphafold2[%w_.]*", "_scores_rank_%d+_alphafold2[%w_.]*",
   "_unrelaxed_alphafold2[%w_.]*", "_scores_alphafold2[%w_.]*", "_predicted_aligned_error_v1%.json", "%.html",
   "%.done%.txt", "%.failed%.txt"}

--- What JOB.done.txt or JOB.failed.txt holds, as JSON. ColabFold's is empty, and so has only its stem.
---@class fold.Record
---@field stem string
---@field name string?
---@field input string? the job's sequences
---@field settings string? the flags that shaped the result
---@field cause string? of a failure
---@field ranked_by string?
---@field score number?
---@field [string] any the best prediction's other scores

--- As in ColabFold, "_" replaces all but letters, digits, "." and "-".
---@param name string
---@return string
local function file_name(name)
   local stem = name:gsub(utf8.len(name) and "[^%w.\128-\255-]" or "[^%w.-]", "_"):gsub("^[.-]", "_")
   return #stem > LONGEST_NAME and stem:sub(1, utf8.offset(stem, 0, LONGEST_NAME + 1) - 1) or stem
end

--- What each job's files start with. Names that would share them, on a disk that ignores case too, get _2, _3 and so
--- on, which is never another job's own name.
---@param entries vlakern.JobEntry[]
---@return string[]
function records.stems(entries)
   local stems, wanted, repeats = {}, {}, {index = 1}
   for i, entry in ipairs(entries) do
      stems[i] = file_name(entry.name)
      wanted[stems[i]:lower()] = true
   end
   for i, stem in ipairs(stems) do
      local key = stem:lower()
      local count = (repeats[key] or 0) + 1
      while count > 1 and wanted[key .. "_" .. count] do count = count + 1 end
      stems[i], repeats[key] = count > 1 and stem .. "_" .. count or stem, count
   end
   return stems
end

--- Text that JSON, a table and a page can hold, of a name or a message that may be in another encoding.
---@param text string
---@return string
function records.printable(text) return (text:gsub(utf8.len(text) and "%c" or "[%c\128-\255]", "?")) end

---@param value any
---@return string
local function to_json(value)
   if type(value) == "string" then return internal.json_quote(records.printable(value)) end
   if type(value) ~= "table" then return ("%.9g"):format(value) end
   local texts = {}
   for key, inner in pairs(value) do
      texts[value[1] and key or #texts + 1] = (value[1] and "" or to_json(key) .. ": ") .. to_json(inner)
   end
   if value[1] or not texts[1] then return "[" .. table.concat(texts, ", ") .. "]" end
   table.sort(texts)
   return "{" .. table.concat(texts, ", ") .. "}"
end

---@param folder string
---@param stem string
---@param outcome string
---@return string
local function path_of(folder, stem, outcome) return ("%s/%s.%s.txt"):format(folder, stem, outcome) end

--- It is a job's last file, so a job that has one is whole.
---@param folder string
---@param record fold.Record
function records.write(folder, record)
   if not record.cause then records.remove(folder, record.stem, "failed") end
   files.replace(path_of(folder, record.stem, record.cause and "failed" or "done"), to_json(record) .. "\n")
end

--- Nil where there is none.
---@param folder string
---@param stem string
---@param outcome "done"|"failed"
---@return fold.Record?
function records.read(folder, stem, outcome)
   local file <close> = io.open(path_of(folder, stem, outcome), "rb")
   if not file then return nil end
   local record = internal.json_decode(file:read "a" or "")
   record = type(record) == "table" and record or {}
   record.stem, record.cause = stem, outcome == "failed" and (record.cause or "failed") or nil
   return record
end

--- What the folder held when the run began, by job.
---@class fold.Earlier
---@field ranked string[] the names of its ranked structures
---@field drafts string[] of the files that a killed run was writing

---@param folder string
---@return table<string, fold.Earlier>
function records.survey(folder)
   local by_stem = {}
   for _, name in ipairs(internal.list_folder(folder) or {}) do
      local target = name:match "^(.*)%.%d+%-%d+%.tmp$"
      local stem = target == "summary.csv" and "index" or nil
      for _, ending in ipairs(ENDINGS) do stem = stem or (target or name):match("^(.*)" .. ending .. "$") end
      if stem and (target or name:find("^_unrelaxed_rank_", #stem + 1)) then
         by_stem[stem] = by_stem[stem] or {ranked = {}, drafts = {}}
         table.insert(target and by_stem[stem].drafts or by_stem[stem].ranked, name)
      end
   end
   return by_stem
end

---@param folder string
---@param earlier fold.Earlier?
function records.remove_drafts(folder, earlier)
   for _, name in ipairs(earlier and earlier.drafts or {}) do os.remove(folder .. "/" .. name) end
end

---@param folder string
---@param stem string
---@param outcome "done"|"failed"
function records.remove(folder, stem, outcome) os.remove(path_of(folder, stem, outcome)) end

--- The names of the folder's records, in order.
---@param folder string
---@return string[]
function records.list(folder)
   local names = {}
   for _, name in ipairs(internal.list_folder(folder) or {}) do
      names[#names + 1] = (name:find "%.done%.txt$" or name:find "%.failed%.txt$") and name or nil
   end
   table.sort(names)
   return names
end

return records
