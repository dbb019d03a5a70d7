-- The records of a file in FASTA, A3M, A2M, Stockholm or Boltz's CSV.
local files = require "vlakern.formats.files"
local internal = require "vlakern.internal"
local new_stockholm_reader = require "vlakern.formats.stockholm"
local notes = require "vlakern.formats.notes"
local text_table = require "vlakern.formats.text_table"

-- A peptide shorter than this may well have only the letters of bases.
local SHORTEST_NUCLEIC = 12
-- The query is among so many first records, after HH-suite's annotations and a consensus.
local FIRST_RECORDS = 8
local TABLES = {csv = true, tsv = true}

---@class vlakern.AlignmentRecord
---@field name string
---@field title string? all that follows the ">"
---@field line integer where it starts
---@field restarts boolean? whether it follows a NUL, with which MMseqs2 ends each query's hits
---@field pieces string[]?
---@field row string? the pieces joined
---@field fault string? what is wrong with it, in a list of jobs
---@field alignment string? the path that a table of jobs gives for it

---@class vlakern.ComplexHeader
---@field line integer
---@field lengths string numbers between commas
---@field copies string

--- ColabFold's first line gives the chains' lengths and how many copies each has: "#120,85<tab>1,2".
---@param line string
---@param number integer
---@return vlakern.ComplexHeader?
local function complex_header(line, number)
   local lengths, copies = line:match "^#([%d,]+)%s+([%d,]+)%s*$"
   if lengths and (lengths:find "," or copies ~= "1") then
      return {line = number, lengths = lengths, copies = copies}
   end
end

--- Each format's reader is a function that takes the lines, and adds to these.
---@class vlakern.RecordsRead
---@field records vlakern.AlignmentRecord[]
---@field headers vlakern.ComplexHeader[]
---@field fail vlakern.Fail
---@field lists_jobs boolean?

--- One line of letters alone is a sequence too.
---@param read vlakern.RecordsRead
---@return fun(line: string, number: integer)
local function fasta_reader(read)
   local records, restarts, bare = read.records, false, nil
   local function refuse(line, number)
      read.fail("line %d: expected '>' and a name, as in A3M and FASTA, or '# STOCKHOLM', got %s", number,
         files.quote(line:sub(1, 30)))
   end
   return function(line, number)
      local start = line:match "^[%s\0]*()"
      local first = line:sub(start, start)
      restarts = restarts or start > 1 and line:sub(1, start):find "\0" ~= nil
      if bare and first ~= "" then
         refuse(bare.pieces[1], bare.line)
      elseif first == ">" then
         records[#records + 1] = {name = line:match("^%s*(%S*)", start + 1), title = line:sub(start + 1), line = number,
            restarts = restarts or nil, pieces = {}}
         restarts = false
      elseif first == "#" or first == ";" then
         read.headers[#read.headers + 1] = complex_header(line:sub(start), number)
      elseif first ~= "" and records[1] then
         table.insert(records[#records].pieces, line)
      elseif first ~= "" then
         if not line:find "^%s*[A-Za-z:]+%*?%s*$" then refuse(line, number) end
         bare = {name = "query", line = number, pieces = {line}}
         records[1] = bare
      end
   end
end

--- For a table with a column of sequences, if `header` names one. Boltz's, which has a key for each, is an alignment.
---@param read vlakern.RecordsRead
---@param header string
---@param path string
---@param may_list_jobs boolean?
---@return fun(line: string, number: integer)?
local function table_reader(read, header, path, may_list_jobs)
   if header:find "^[%s\0]*[>#;]" then return nil end
   local names, separator = text_table.split(header)
   local places, others = {}, {}
   for place, name in ipairs(names) do places[name:lower()] = place end
   if not places.sequence or #names < 2 then return nil end
   read.lists_jobs = may_list_jobs and (places.id or not places.key) and true
   local title = read.lists_jobs and (places.id or places.name or read.fail "a table of jobs needs a column named id")
   local alignment = read.lists_jobs and places.a3mpath
   for place, name in ipairs(names) do
      local is_read = place == places.sequence or place == title or place == alignment
      others[#others + 1] = name ~= "" and not is_read and name or nil
   end
   notes.pass_over(path, "the columns", others)
   return function(line, number)
      if line == header or not line:find "[^%s,;]" then return end
      local fields = internal.split_row(line, separator, title and "" or "#")
      local record = {name = "sequence", line = number, pieces = {fields[places.sequence] or ""},
         title = title and (fields[title] or ""):gsub('""', '"') or nil,
         alignment = fields[alignment] ~= "" and fields[alignment] or nil}
      record.fault = #fields > #names and ("line %d: expected %d fields, got %d"):format(number, #names, #fields) or nil
      read.records[#read.records + 1] = record
   end
end

--- HH-suite keeps secondary structure and accessibility as records, in letters and digits of their own. A protein
--- whose name happens to start as theirs do gives itself away by the other letters.
---@param name string
---@param row string
---@return boolean
local function is_annotation(name, row) return name:find "^s[sa]_" ~= nil and not row:find "[KLNQRVWY]" end

--- Gives each record its `row`, and its `fault` where that is no sequence.
---@param records vlakern.AlignmentRecord[]
local function join_rows(records)
   for _, record in ipairs(records) do
      local row = record.pieces[2] and table.concat(record.pieces) or record.pieces[1] or ""
      local clean = row:match "^[-A-Za-z.:]*()" > #row
      if not clean then row = row:gsub("[%s\0]+", ""):gsub("%*$", "") end
      local stray = not clean and row:match "[^-A-Za-z.:][\128-\191]*"
      if stray and not record.fault then
         record.fault = ("line %d: %s holds %s, which is neither a residue nor a gap"):format(record.line,
            files.quote(record.name), files.quote(stray))
      end
      record.row, record.pieces = row, nil
   end
end

--- HHblits and HMMER can put a consensus before the query.
---@param sequences vlakern.AlignmentRecord[]
---@param path string
local function drop_consensus(sequences, path)
   local name = sequences[2] and sequences[1].name:lower() or ""
   local stem = name:match "^(.*)[-_]consensus$"
   if name == "consensus" or stem and stem == sequences[2].name:lower() then
      notes.warn(path, "passed over %s, and took the next record as the query", files.quote(sequences[1].name))
      table.remove(sequences, 1)
   end
end

--- Bases are residues' letters too.
---@param query vlakern.AlignmentRecord
---@param path string
local function warn_of_bases(query, path)
   for chain in query.row:upper():gsub("[-.]+", ""):gmatch "[^:]+" do
      if #chain >= SHORTEST_NUCLEIC and not chain:find "[^ACGTUN]" and chain:find "[CTU]" then
         return notes.warn(path, "%s looks like RNA or DNA, and is read as a protein", files.quote(chain:sub(1, 30)))
      end
   end
end

---@class vlakern.SequenceFile
---@field sequences vlakern.AlignmentRecord[] at least one
---@field repeats integer how many more were dropped as copies of those
---@field headers vlakern.ComplexHeader[]
---@field is_a3m boolean? the format says that the rows are A3M
---@field lists_jobs boolean? it is a table of jobs
---@field as_alignment fun() drops the annotations and a consensus, and raises the first fault
---@field fail vlakern.Fail

---@param file vlakern.SequenceFile
---@param path string
local function keep_aligned(file, path)
   local sequences = {}
   for _, record in ipairs(file.sequences) do
      if not is_annotation(record.name, record.row) then
         sequences[#sequences + 1] = record.fault and file.fail("%s", record.fault) or record
      end
   end
   if not sequences[1] then file.fail "it holds no sequence" end
   drop_consensus(sequences, path)
   -- ColabFold numbers a complex's chains from 101.
   if not file.headers[1] and (sequences[1].title or ""):find "^%s*101%s+102%f[%D]" then
      file.fail("line %d: it pairs the chains of a complex, and lacks the first line that gives their lengths and "
         .. "copies, such as '#120,85<tab>1,1'", sequences[1].line)
   end
   file.sequences = sequences
end

---@class vlakern.SequenceReading
---@field query_only boolean? reads no further than it must to find the query
---@field keep_repeats boolean? of a Stockholm file, whose names may tell different species
---@field may_list_jobs boolean? keeps every record, each with its own fault, until `as_alignment` is called

--- A row may have ":" between chains.
---@param path string
---@param how vlakern.SequenceReading?
---@return vlakern.SequenceFile
return function(path, how)
   how = how or {}
   local fail = files.failure(path)
   local read, take, stockholm, is_table = {records = {}, headers = {}, fail = fail}, nil, nil, nil
   files.each_line(path, function(line, number)
      if not take and line:find "^%s*# STOCKHOLM" then
         stockholm = new_stockholm_reader(fail, how.query_only)
         take = function(...) stockholm:take(...) end
      elseif not take and line:find "%S" then
         is_table = table_reader(read, line, path, how.may_list_jobs)
         if not is_table and TABLES[files.extension(path)] and not line:find "^%s*[>#]" then
            fail("line %d: expected the names of the columns, with one named sequence and another, got %s", number,
               files.quote(line))
         end
         take = is_table or fasta_reader(read)
      end
      if take then take(line, number) end
      if how.query_only and read.records[FIRST_RECORDS + 1] then
         table.remove(read.records)
         return files.ENOUGH
      end
   end)
   join_rows(read.records)
   local file = {sequences = read.records, repeats = 0, headers = read.headers, lists_jobs = read.lists_jobs,
      is_a3m = (stockholm or is_table) ~= nil, fail = fail}
   if stockholm then file.sequences, file.repeats = stockholm:finish(how.keep_repeats) end
   function file.as_alignment() keep_aligned(file, path) end
   if not file.sequences[1] then fail "it holds no sequence" end
   if not how.may_list_jobs then file.as_alignment() end
   warn_of_bases(file.sequences[1], path)
   return file
end
