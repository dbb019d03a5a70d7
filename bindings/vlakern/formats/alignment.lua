-- Reading alignments: A3M, A2M, aligned FASTA and Stockholm all become A3M rows, which have an upper-case letter or "-"
-- for each of the query's residues, and lower-case letters for insertions.
local check = require "vlakern.check"
local files = require "vlakern.formats.files"

local alignment = {}

---@class vlakern.Alignment
---@field rows string[] the distinct sequences in file order, as A3M rows; the first is the query
---@field duplicates integer how many sequences were dropped as repeats

---@class vlakern.AlignmentRecord
---@field name string
---@field line integer where it starts
---@field restarts boolean? whether it follows a NUL, with which MMseqs2 ends each query's hits
---@field pieces string[]
---@field row string? the pieces joined

---@param text string
---@return fun(): integer?, string?
local function numbered_lines(text)
   local number, position = 0, 1
   return function()
      if position > #text then return nil end
      local first, stop = position, text:find("\n", position, true) or #text + 1
      number, position = number + 1, stop + 1
      return number, text:sub(first, stop - 1)
   end
end

--- ColabFold's first line gives the chains' lengths and how many copies each has: "#120,85<tab>1,2".
---@param line string
---@param number integer
---@param fail vlakern.Fail
local function refuse_complex(line, number, fail)
   local lengths, copies = line:match "^#([%d,]+)%s+([%d,]+)%s*$"
   if lengths and (lengths:find "," or copies ~= "1") then
      fail("line %d describes a complex (lengths %s; copies %s), and this model takes one chain: "
         .. "give it one chain's own alignment", number, lengths, copies)
   end
end

---@param text string
---@param fail vlakern.Fail
---@return vlakern.AlignmentRecord[]
local function fasta_records(text, fail)
   local bare = text:match "^%s*([A-Za-z]+%*?)%s*$"
   if bare then return {{name = "query", line = 1, pieces = {bare}}} end
   local records, restarts = {}, false
   for number, line in numbered_lines(text) do
      local start = line:match "^[%s\0]*()"
      local first = line:sub(start, start)
      restarts = restarts or line:sub(1, start):find "\0" ~= nil
      if first == ">" then
         records[#records + 1] = {name = line:match("^%s*(%S*)", start + 1), line = number, restarts = restarts,
            pieces = {}}
         restarts = false
      elseif first == "#" or first == ";" then
         refuse_complex(line:sub(start), number, fail)
      elseif first ~= "" then
         local record = records[#records] or fail("line %d: expected '>' and a name, as in A3M and FASTA, or "
            .. "'# STOCKHOLM', got %s", number, files.quote(line:sub(1, 30)))
         record.pieces[#record.pieces + 1] = line
      end
   end
   return records
end

---@param text string
---@param fail vlakern.Fail
---@return vlakern.AlignmentRecord[]
local function stockholm_records(text, fail)
   local records, by_name, ended = {}, {}, false
   for number, line in numbered_lines(text) do
      local name, rest = line:match "^[%s\0]*([^%s\0]*)()"
      if ended and name ~= "" then fail("line %d: a second alignment follows '//', and one is expected", number) end
      if name == "//" then
         ended = true
      elseif name ~= "" and not name:find "^#" then
         if not by_name[name] then
            by_name[name] = {name = name, line = number, pieces = {}}
            records[#records + 1] = by_name[name]
         end
         table.insert(by_name[name].pieces, line:sub(rest))
      end
   end
   -- Cut between two blocks, it would pass for a shorter protein.
   if not ended then fail "the file is cut short: a Stockholm alignment ends with '//'" end
   return records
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
      local row = table.concat(record.pieces)
      local clean = row:match "^[A-Za-z.-]*()" > #row
      if not clean then row = row:gsub("[%s\0]+", ""):gsub("%*$", "") end
      if not is_annotation(record.name, row) then
         local stray = not clean and row:match "[^A-Za-z.-][\128-\191]*"
         if stray then
            fail("line %d: %s holds %s, which is neither a residue nor a gap", record.line, files.quote(record.name),
               files.quote(stray))
         end
         record.row, record.pieces = row, nil
         sequences[#sequences + 1] = record
      end
   end
   -- HHblits can put the consensus before the query, under the query's name.
   if sequences[2] and sequences[1].name:match "^%S*" == sequences[2].name:match "^%S*" .. "_consensus" then
      table.remove(sequences, 1)
   end
   return sequences
end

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
   if not query:find("-", 1, true) then return function(row) return (row:gsub("%.+", "")) end end
   return function(row)
      local column = 0
      return (row:gsub("%.+", ""):gsub("[A-Z-]", function(letter)
         column = column + 1
         if query:sub(column, column) == "-" then return letter == "-" and "" or letter:lower() end
      end))
   end
end

---@param row string
---@return string
local function without_insertions(row) return (row:gsub("[a-z.]+", "")) end

--- Checks the rows' lengths, and returns the function that makes an A3M row of each.
---@param sequences vlakern.AlignmentRecord[]
---@param is_stockholm boolean
---@param fail vlakern.Fail
---@return fun(row: string): string
local function choose_reading(sequences, is_stockholm, fail)
   local query = sequences[1].row --[[@as string]]
   if not query:find "[A-Za-z]" then fail("line %d: the query has no residues", sequences[1].line) end
   local equally_long = true
   for _, sequence in ipairs(sequences) do equally_long = equally_long and #sequence.row == #query end
   -- With a query of capitals alone, aligned FASTA is valid A3M.
   local in_columns = is_stockholm or (equally_long and query:find "[^A-Z]" ~= nil)
   local function length(row) return in_columns and #row or #without_insertions(row) end
   local columns = length(query)
   for _, sequence in ipairs(sequences) do
      if length(sequence.row) ~= columns then
         fail("line %d: %s has %d aligned columns, and the query has %d", sequence.line, files.quote(sequence.name),
            length(sequence.row), columns)
      end
   end
   if in_columns then return columns_to_a3m(query) end
   if query:find "[a-z]" then
      fail("line %d: the query has lower-case letters, which in A3M mean that they are not aligned", sequences[1].line)
   end
   return a3m_to_a3m(without_insertions(query))
end

--- Reads an alignment in A3M, A2M, aligned FASTA or Stockholm, or a single sequence. The first sequence is the query.
--- Of sequences that are equal but for their insertions, the first is kept.
--- ```lua fragment
--- local alignment = require("vlakern.formats.alignment").read "protein.a3m"
--- print(#alignment.rows, alignment.rows[1])
--- ```
---@param path string
---@return vlakern.Alignment
function alignment.read(path)
   local text, fail = files.read_text(path), files.failure(path)
   local is_stockholm = text:find "^%s*# STOCKHOLM" ~= nil
   local sequences = sequences_of((is_stockholm and stockholm_records or fasta_records)(text, fail), fail)
   if #sequences == 0 then fail "it holds no sequence" end
   for _, sequence in ipairs(sequences) do
      if sequence.restarts and sequence.row ~= sequences[1].row then
         fail("line %d: another query's alignment starts here, and one is expected", sequence.line)
      end
   end
   local to_a3m, rows, seen = choose_reading(sequences, is_stockholm, fail), {}, {}
   for _, sequence in ipairs(sequences) do
      local row = to_a3m(sequence.row)
      local aligned = without_insertions(row)
      if not seen[aligned] then rows[#rows + 1], seen[aligned] = row, true end
   end
   return {rows = rows, duplicates = #sequences - #rows}
end

return check.publish(alignment, "vlakern.formats.alignment")
