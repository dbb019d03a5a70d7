-- The jobs that a file or a folder lists. Only as much of an alignment is read as gives its size.
local vk = require "vlakern"
local a3m = require "vlakern.formats.a3m"
local check = require "vlakern.check"
local files = require "vlakern.formats.files"
local internal = require "vlakern.internal"
local job_file = require "vlakern.formats.job_file"
local notes = require "vlakern.formats.notes"
local read_sequences = require "vlakern.formats.sequences"
local structure = require "vlakern.formats.structure"

local job_list = {}

local ALIGNMENTS = {a3m = true, a2m = true, sto = true, sth = true, stk = true, stockholm = true}
local LISTS = {fasta = true, fa = true, faa = true, fas = true, afa = true, csv = true, tsv = true}
local MOST_JOBS = 1000000

--- A job before it is read. It has `chains`, or `path`, or both; or else a `fault`.
---@class vlakern.JobEntry
---@field name string
---@field chains string[]?
---@field path string? of its alignment
---@field file vlakern.SequenceFile? that alignment, where it has been read
---@field halves vlakern.JobEntry[]? the bait and the prey that it joins
---@field structure string? the path of the structure that gave its chains
---@field input string its sequences, which tell it from another job of its name
---@field residues integer
---@field is_complex boolean
---@field fault string?

---@param name string
---@param chains string[]
---@return vlakern.JobEntry
function job_list.of_chains(name, chains)
   return {name = name, chains = chains, input = table.concat(chains, ":"), residues = #table.concat(chains),
      is_complex = chains[2] ~= nil}
end

--- The entry that `make` gives, or one that holds its error.
---@param name string
---@param make function
---@return vlakern.JobEntry|vlakern.JobEntry[]
local function or_fault(name, make, ...)
   local made, entry = check.attempt(make, ...)
   return made and entry or {name = name, fault = entry, input = "", residues = 0, is_complex = false}
end

--- Records without gaps are jobs even when equally long, as designed binders are.
---@param file vlakern.SequenceFile
---@return boolean
local function is_alignment(file)
   if file.lists_jobs then return false end
   if file.is_a3m or file.headers[1] then return true end
   local query = file.sequences[1].row --[[@as string]]
   local columns, gapped, inserted, in_columns, in_a3m = #a3m.without_insertions(query), 0, false, true, true
   for _, record in ipairs(file.sequences) do
      if record.row:find(":", 1, true) then return false end
      if a3m.ANNOTATIONS[record.name] then return true end
      gapped = gapped + (record.row:find "[-.]" and 1 or 0)
      inserted = inserted or record.row:find "%l" ~= nil and record.row:find "%u" ~= nil
      in_columns = in_columns and #record.row == #query
      in_a3m = in_a3m and #a3m.without_insertions(record.row) == columns
   end
   if not file.sequences[2] then return gapped > 0 end
   return 2 * gapped >= #file.sequences or gapped > 0 and (in_columns or in_a3m) or inserted and in_a3m
end

---@param path string
---@param file vlakern.SequenceFile
---@param name string
---@return vlakern.JobEntry
local function of_alignment(path, file, name)
   local query, header = a3m.residues(file.sequences[1].row), file.headers[1]
   local entry = job_list.of_chains(name, {query})
   if header then
      entry = {name = name, input = ("#%s %s %s"):format(header.lengths, header.copies, query), is_complex = true,
         residues = job_file.residues_of(header, file.fail)}
   end
   entry.path = path
   return entry
end

---@param file vlakern.SequenceFile
---@param record vlakern.AlignmentRecord
---@param name string
---@return vlakern.JobEntry
local function of_record(file, record, name)
   if record.fault then file.fail("%s", record.fault) end
   local entry = job_list.of_chains(name, job_file.chains_of(file, record))
   entry.path = record.alignment
   return entry
end

--- In a folder, a file of one job gives it its name, as in ColabFold; and alignments are left to be read in their turn.
---@param path string
---@param in_folder boolean?
---@return vlakern.JobEntry[]
local function of_file(path, in_folder)
   local stem = job_file.stem(path)
   if structure.is_named(path) then
      local chains = {}
      vk.scope(function()
         for i, chain in ipairs(structure.read(path)) do chains[i] = chain.sequence end
      end)
      local entry = job_list.of_chains(stem, chains[1] and chains or files.failure(path) "it holds no protein chain")
      entry.structure = path
      return {entry}
   end
   local says_aligned = ALIGNMENTS[files.extension(path)]
   local file = read_sequences(path, {query_only = in_folder and says_aligned, may_list_jobs = not says_aligned})
   local is_joined = file.sequences[1].row:find(":", 1, true) and not file.sequences[2]
   if says_aligned and not is_joined or is_alignment(file) then
      if not says_aligned then file.as_alignment() end
      local entry = of_alignment(path, file, stem)
      entry.file = not in_folder and file or nil
      return {entry}
   end
   local entries, is_lone = {}, not (file.sequences[2] or file.lists_jobs)
   for i, record in ipairs(file.sequences) do
      local title = not (is_lone and (in_folder or says_aligned)) and record.title or ""
      local name = title:match "%S.*%S" or title:match "%S" or is_lone and stem or ("%s_%d"):format(stem, i)
      entries[i] = or_fault(name, of_record, file, record, name)
   end
   if entries[2] and not file.lists_jobs and not file.sequences[1].row:find(":", 1, true) then
      notes.assume(path, "each of its %d records is a job (a complex has ':' between its chains, and an alignment "
         .. "without gaps is named .a3m)", #entries)
   end
   return entries
end

--- The jobs of a folder's files, in the order of their names; or of one file. A job that is wrong says why.
---@param path string
---@return vlakern.JobEntry[]
function job_list.read(path)
   local fail, names = files.failure(path), internal.list_folder(path)
   if not names then return of_file(path) end
   table.sort(names)
   local entries, others = {}, {}
   for _, name in ipairs(names) do
      local ending = files.extension(name)
      if ALIGNMENTS[ending] or LISTS[ending] or structure.is_named(name) then
         local own = or_fault(job_file.stem(name), of_file, path .. "/" .. name, true)
         own = own.fault and {own} or own
         table.move(own, 1, #own, #entries + 1, entries)
      else
         others[#others + 1] = name
      end
   end
   if not entries[1] then fail "the folder holds no alignment, FASTA, CSV or structure" end
   notes.pass_over(path, "what is not named as a job", others)
   return entries
end

---@param entry vlakern.JobEntry
local function check_joinable(entry)
   if entry.fault then check.fail("%s", entry.fault) end
   if not entry.chains then
      check.fail("%s: it is a complex's alignment, and --bait pairs one alignment a chain", entry.path)
   end
end

--- Each bait with each prey, named by the first words of both.
---@param baits vlakern.JobEntry[]
---@param prey vlakern.JobEntry[]
---@return vlakern.JobEntry[]
function job_list.pull_down(baits, prey)
   local function join(name, bait, one)
      local chains = {}
      for _, half in ipairs {bait, one} do
         check_joinable(half)
         table.move(half.chains, 1, #half.chains, #chains + 1, chains)
      end
      local entry = job_list.of_chains(name, chains)
      entry.halves = {bait, one}
      return entry
   end
   if #baits * #prey > MOST_JOBS then
      check.fail("%d baits and %d prey make more than %d jobs", #baits, #prey, MOST_JOBS)
   end
   local entries = {}
   for _, bait in ipairs(baits) do
      check_joinable(bait)
      for _, one in ipairs(prey) do
         local name = ("%s_and_%s"):format(bait.name:match "%S*", one.name:match "%S*")
         entries[#entries + 1] = or_fault(name, join, name, bait, one)
      end
   end
   return entries
end

-- DeepMind's pipeline leaves JOB/msas/CHAIN/FILE.
local DEEPEST = 4

--- The paths of the alignments in a folder and those below it, by their queries.
---@param folder string
---@return table<string, string[]>
function job_list.alignments_in(folder)
   local by_query, others = {}, {}
   local function add(path)
      local file = read_sequences(path, {query_only = true})
      a3m.refuse_complex(file, "rows are paired from one alignment a chain")
      local query = a3m.residues(file.sequences[1].row)
      if ALIGNMENTS[files.extension(path)] or not file.sequences[2] or is_alignment(file) then
         by_query[query] = by_query[query] or {}
         table.insert(by_query[query], path)
      else
         others[#others + 1] = path:sub(#folder + 2)
      end
   end
   local function visit(path, names, depth)
      table.sort(names)
      for _, name in ipairs(names) do
         local inner, ending = path .. "/" .. name, files.extension(name)
         local below = depth < DEEPEST and internal.list_folder(inner)
         if below then
            visit(inner, below, depth + 1)
         elseif ALIGNMENTS[ending] or LISTS[ending] then
            local read, message = check.attempt(add, inner)
            if not read then notes.warn(folder, "passed over %s", message) end
         end
      end
   end
   local fail = files.failure(folder)
   visit(folder, internal.list_folder(folder) or fail "it is not a folder that can be read", 1)
   notes.pass_over(folder, "what is not an alignment", others)
   return next(by_query) and by_query or fail "the folder holds no alignment of one chain"
end

return job_list
