-- Aligned sequences as A3M rows, which have an upper-case letter or "-" for each of the query's residues, and
-- lower-case letters for insertions.
local files = require "vlakern.formats.files"

local a3m = {}

--- A2M pads other rows' insertions with dots.
---@param row string
---@return string
function a3m.without_dots(row) return row:find(".", 1, true) and row:gsub("%.+", "") or row end

--- For rows that are all written in the same columns, where those in which the query has a gap are insertions.
---@param query string
---@return fun(row: string): string
local function columns_to_a3m(query)
   local runs = {}
   for gaps, residues, stop in query:gmatch "()[.-]*()[A-Za-z]*()" do runs[#runs + 1] = {gaps, residues, stop} end
   return function(row)
      local pieces = {}
      for i, run in ipairs(runs) do
         pieces[2 * i - 1] = row:sub(run[1], run[2] - 1):gsub("[.-]+", ""):lower()
         pieces[2 * i] = row:sub(run[2], run[3] - 1):upper()
      end
      return (table.concat(pieces):gsub("%.", "-"))
   end
end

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

--- The function that makes an A3M row of each record, and whether the records are written in the same columns.
---@param file vlakern.SequenceFile
---@return fun(row: string): string
---@return boolean
local function choose_reading(file)
   local query, line = file.sequences[1].row --[[@as string]], file.sequences[1].line
   if not query:find "[A-Za-z]" then file.fail("line %d: the query has no residues", line) end
   local equally_long = true
   for _, sequence in ipairs(file.sequences) do equally_long = equally_long and #sequence.row == #query end
   -- With a query of capitals alone, aligned FASTA is valid A3M.
   if file.is_stockholm or (equally_long and query:find "[^A-Z]") then return columns_to_a3m(query), true end
   return a3m_to_a3m(a3m.without_insertions(query)), false
end

--- One chain's alignment. Of sequences that are equal but for their insertions, the first is kept.
---@param file vlakern.SequenceFile
---@return vlakern.Alignment
function a3m.distinct_rows(file)
   local sequences, fail = file.sequences, file.fail
   local query = sequences[1].row --[[@as string]]
   for _, sequence in ipairs(sequences) do
      if sequence.restarts and sequence.row ~= query then
         fail("line %d: another query's alignment starts here, and one is expected", sequence.line)
      end
   end
   local to_a3m, in_columns = choose_reading(file)
   local columns, rows, seen = in_columns and #query or #a3m.without_insertions(query), {}, {}
   for _, sequence in ipairs(sequences) do
      local written = sequence.row --[[@as string]]
      local aligned = in_columns and written or a3m.without_insertions(written)
      a3m.check_columns(sequence, #aligned, columns, fail)
      local row = to_a3m(written)
      if in_columns or row ~= written then aligned = a3m.without_insertions(row) end
      if not seen[aligned] then rows[#rows + 1], seen[aligned] = row, true end
   end
   if not in_columns and query:find "[a-z]" then
      fail("line %d: the query has lower-case letters, which in A3M mean that they are not aligned", sequences[1].line)
   end
   return {rows = rows, duplicates = #sequences - #rows}
end

return a3m
