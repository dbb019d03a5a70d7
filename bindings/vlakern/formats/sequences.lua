-- The records of a file in FASTA, A3M, A2M, Stockholm or Boltz's CSV.
local files = require "vlakern.formats.files"
local internal = require "vlakern.internal"
local new_stockholm_reader = require "vlakern.formats.stockholm"
local notes = require "vlakern.formats.notes"
local text_table = require "vlakern.formats.text_table"

-- A peptide shorter than this may well have only the letters of bases.
local SHORTEST_NUCLEIC = 12

---@class vlakern.AlignmentRecord
---@field name string
---@field title string? all that follows the ">"
---@field line integer where it starts
---@field restarts boolean? whether it follows a NUL, with which MMseqs2 ends each query's hits
---@field pieces string[]?
---@field row string? the pieces joined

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

--- For a table with a column of A3M rows, if `header` names one.
---@param read vlakern.RecordsRead
---@param header string
---@param path string
---@return fun(line: string, number: integer)?
local function table_reader(read, header, path)
   if header:find "^[%s\0]*[>#;]" then return nil end
   local names, separator = text_table.split(header)
   local column, others = nil, {}
   for place, name in ipairs(names) do
      if name:lower() == "sequence" then column = place else others[#others + 1] = name ~= "" and name or nil end
   end
   if not column or #names < 2 then return nil end
   notes.pass_over(path, "the columns", others)
   return function(line, number)
      if line == header or not line:find "[^%s,;]" then return end
      local fields = internal.split_row(line, separator, "#")
      if #fields > #names then read.fail("line %d: expected %d fields, got %d", number, #names, #fields) end
      read.records[#read.records + 1] = {name = "sequence", line = number, pieces = {fields[column] or ""}}
   end
end

--- HH-suite keeps secondary structure and accessibility as records, in letters and digits of their own. A protein
--- whose name happens to start as theirs do gives itself away by the other letters.
---@param name string
---@param row string
---@return boolean
local function is_annotation(name, row) return name:find "^s[sa]_" ~= nil and not row:find "[KLNQRVWY]" end

--- The records that are sequences, each with its `row`.
---@param records vlakern.AlignmentRecord[]
---@param fail vlakern.Fail
---@return vlakern.AlignmentRecord[]
local function sequences_of(records, fail)
   local sequences = {}
   for _, record in ipairs(records) do
      local row = record.pieces[2] and table.concat(record.pieces) or record.pieces[1] or ""
      local clean = row:match "^[-A-Za-z.:]*()" > #row
      if not clean then row = row:gsub("[%s\0]+", ""):gsub("%*$", "") end
      if not is_annotation(record.name, row) then
         local stray = not clean and row:match "[^-A-Za-z.:][\128-\191]*"
         if stray then
            fail("line %d: %s holds %s, which is neither a residue nor a gap", record.line, files.quote(record.name),
               files.quote(stray))
         end
         record.row, record.pieces = row, nil
         sequences[#sequences + 1] = record
      end
   end
   return sequences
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
---@field fail vlakern.Fail

--- A row may have ":" between chains.
---@param path string
---@return vlakern.SequenceFile
return function(path)
   local fail = files.failure(path)
   local read, take, stockholm, is_table = {records = {}, headers = {}, fail = fail}, nil, nil, nil
   files.each_line(path, function(line, number)
      if not take and line:find "^%s*# STOCKHOLM" then
         stockholm = new_stockholm_reader(fail)
         take = function(...) stockholm:take(...) end
      elseif not take and line:find "%S" then
         is_table = table_reader(read, line, path)
         take = is_table or fasta_reader(read)
      end
      if take then take(line, number) end
   end)
   local sequences, repeats = sequences_of(read.records, fail), 0
   if stockholm then sequences, repeats = stockholm:finish() end
   if #sequences == 0 then fail "it holds no sequence" end
   drop_consensus(sequences, path)
   -- ColabFold numbers a complex's chains from 101.
   if not read.headers[1] and (sequences[1].title or ""):find "^%s*101%s+102%f[%D]" then
      fail("line %d: it pairs the chains of a complex, and lacks the first line that gives their lengths and copies, "
         .. "such as '#120,85<tab>1,1'", sequences[1].line)
   end
   warn_of_bases(sequences[1], path)
   return {sequences = sequences, repeats = repeats, headers = read.headers, is_a3m = (stockholm or is_table) ~= nil,
      fail = fail}
end
