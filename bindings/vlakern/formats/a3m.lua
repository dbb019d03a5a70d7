-- Aligned sequences as A3M rows, which have an upper-case letter or "-" for each of the query's residues, and
-- lower-case letters for insertions.
local files = require "vlakern.formats.files"
local internal = require "vlakern.internal"

local a3m = {}

--- The names under which HH-suite keeps secondary structure and accessibility among the sequences.
a3m.ANNOTATIONS = {ss_dssp = true, sa_dssp = true, ss_pred = true, ss_conf = true}

--- A2M pads other rows' insertions with dots.
---@param row string
---@return string
function a3m.without_dots(row) return row:find(".", 1, true) and row:gsub("%.+", "") or row end

--- For A3M and A2M rows. Some tools leave gaps in the query, whose columns then become insertions.
---@param query string with no insertions
---@return fun(row: string): string
local function a3m_to_a3m(query)
   if not query:find("-", 1, true) then return a3m.without_dots end
   return function(row)
      local column = 0
      return (a3m.without_dots(row):gsub("[A-Z-]", function(letter)
         column = column + 1
         if query:sub(column, column) == "-" then return letter == "-" and "" or letter:lower() end
      end))
   end
end

--- Matching whole runs is several times as fast as trying a pattern at each letter.
---@param row string
---@return string
function a3m.without_insertions(row) return (row:gsub("([A-Z-]*)[a-z.]*", "%1")) end

---@param record vlakern.AlignmentRecord
---@param count integer
---@param columns integer
---@param fail vlakern.Fail
function a3m.check_columns(record, count, columns, fail)
   if count == columns then return end
   fail("line %d: %s has %d aligned columns, and the query has %d", record.line, files.quote(record.name), count,
      columns)
end

--- hmmalign gives the query insertions too, where the profile has no column for a residue. Each becomes a column in
--- which the other rows have a gap: their own insertions there were never aligned to it.
---@param query string in A3M, with no gaps
---@return fun(row: string): string
local function with_query_insertions(query)
   local gaps_before, column = {}, 1
   for matched, inserted in query:gmatch "(%u*)(%l*)" do
      column = column + #matched
      gaps_before[column] = inserted ~= "" and ("-"):rep(#inserted) or nil
   end
   return function(row)
      if row == query then return query:upper() end
      local passed = 0
      return (row .. "$"):gsub("[A-Z$-]", function(letter)
         passed = passed + 1
         return gaps_before[passed] and gaps_before[passed] .. letter
      end):sub(1, -2)
   end
end

--- Whether the records are all written in the same columns. With a query of capitals alone, aligned FASTA is valid A3M;
--- and A3M rows can be equally long by chance, with their insertions in different places.
---@param file vlakern.SequenceFile
---@return boolean
local function is_in_columns(file)
   local query = file.sequences[1].row --[[@as string]]
   if file.is_a3m or not query:find "[^A-Z]" then return false end
   local function insertions(row) return (row:gsub("[A-Z-]", "M"):gsub("[a-z.]", "i")) end
   local columns, pattern = #a3m.without_insertions(query), insertions(query)
   local could_be_a3m, staggered = query:find "%l" ~= nil and query:find "%u" ~= nil, false
   for _, sequence in ipairs(file.sequences) do
      if #sequence.row ~= #query then return false end
      could_be_a3m = could_be_a3m and #a3m.without_insertions(sequence.row) == columns
      staggered = staggered or could_be_a3m and insertions(sequence.row) ~= pattern
   end
   return not (could_be_a3m and staggered)
end

--- The function that makes an A3M row of each record, and whether the records are written in the same columns.
---@param file vlakern.SequenceFile
---@return fun(row: string): string
---@return boolean
local function choose_reading(file)
   local query, line = file.sequences[1].row --[[@as string]], file.sequences[1].line
   if not query:find "[A-Za-z]" then file.fail("line %d: the query has no residues", line) end
   if is_in_columns(file) then return function(row) return internal.columns_to_a3m(row, query) end, true end
   local without_gaps = a3m_to_a3m(a3m.without_insertions(query))
   if not query:find "[a-z]" then return without_gaps, false end
   if not query:find "[A-Z]" then
      file.fail("line %d: the query has lower-case letters, which in A3M mean that they are not aligned", line)
   end
   local widen = with_query_insertions(without_gaps(query))
   return function(row) return widen(without_gaps(row)) end, false
end

--- Calls `take` with each of one chain's sequences: its A3M row, that without insertions, and its name.
---@param file vlakern.SequenceFile
---@param take fun(row: string, aligned: string, name: string)
function a3m.each_row(file, take)
   local sequences, fail = file.sequences, file.fail
   local query = sequences[1].row --[[@as string]]
   for _, sequence in ipairs(sequences) do
      if sequence.restarts and sequence.row ~= query then
         fail("line %d: another query's alignment starts here, and one is expected", sequence.line)
      end
   end
   local to_a3m, in_columns = choose_reading(file)
   local columns = in_columns and #query or #a3m.without_insertions(query)
   for _, sequence in ipairs(sequences) do
      local written = sequence.row --[[@as string]]
      local aligned = in_columns and written or a3m.without_insertions(written)
      a3m.check_columns(sequence, #aligned, columns, fail)
      local row = to_a3m(written)
      if in_columns or row ~= written then aligned = a3m.without_insertions(row) end
      take(row, aligned, sequence.name)
   end
end

--- One chain's alignment. Of sequences that are equal but for their insertions, the first is kept.
---@param file vlakern.SequenceFile
---@return vlakern.Alignment
function a3m.distinct_rows(file)
   local rows, seen = {}, {}
   a3m.each_row(file, function(row, aligned)
      if not seen[aligned] then rows[#rows + 1], seen[aligned] = row, true end
   end)
   return {rows = rows, duplicates = file.repeats + #file.sequences - #rows}
end

--- Raises if the file holds a complex.
---@param file vlakern.SequenceFile
---@param reason string why one chain is wanted
function a3m.refuse_complex(file, reason)
   local complex = file.headers[1]
   if complex then
      file.fail("line %d describes a complex (lengths %s; copies %s), and %s: give it one chain's own alignment",
         complex.line, complex.lengths, complex.copies, reason)
   end
   for _, record in ipairs(file.sequences) do
      if record.row:find(":", 1, true) then
         file.fail("line %d is a complex, with ':' between its chains, and %s", record.line, reason)
      end
   end
end

--- The letters of a query, however its row is written.
---@param row string
---@return string
function a3m.residues(row) return (row:gsub("[-.]+", ""):upper()) end

return a3m
