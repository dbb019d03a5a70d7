-- The records of a file in FASTA, A3M, A2M or Stockholm, as they are written.
local files = require "vlakern.formats.files"

---@class vlakern.AlignmentRecord
---@field name string
---@field title string? all that follows the ">"
---@field line integer where it starts
---@field restarts boolean? whether it follows a NUL, with which MMseqs2 ends each query's hits
---@field pieces string[]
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

---@param text string
---@param fail vlakern.Fail
---@return vlakern.AlignmentRecord[]
---@return vlakern.ComplexHeader[]
local function fasta_records(text, fail)
   local bare = text:match "^%s*([A-Za-z:]+%*?)%s*$"
   if bare then return {{name = "query", line = 1, pieces = {bare}}}, {} end
   local records, headers, restarts = {}, {}, false
   for number, line in files.lines(text) do
      local start = line:match "^[%s\0]*()"
      local first = line:sub(start, start)
      restarts = restarts or line:sub(1, start):find "\0" ~= nil
      if first == ">" then
         records[#records + 1] = {name = line:match("^%s*(%S*)", start + 1), title = line:sub(start + 1), line = number,
            restarts = restarts, pieces = {}}
         restarts = false
      elseif first == "#" or first == ";" then
         headers[#headers + 1] = complex_header(line:sub(start), number)
      elseif first ~= "" then
         local record = records[#records] or fail("line %d: expected '>' and a name, as in A3M and FASTA, or "
            .. "'# STOCKHOLM', got %s", number, files.quote(line:sub(1, 30)))
         record.pieces[#record.pieces + 1] = line
      end
   end
   return records, headers
end

---@param text string
---@param fail vlakern.Fail
---@return vlakern.AlignmentRecord[]
local function stockholm_records(text, fail)
   local records, by_name, ended = {}, {}, false
   for number, line in files.lines(text) do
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
---@param letters string what a row may hold, as the inside of a pattern's set
---@param fail vlakern.Fail
---@return vlakern.AlignmentRecord[]
local function sequences_of(records, letters, fail)
   local sequences, clean_start, first_stray = {}, "^[" .. letters .. "]*()", "[^" .. letters .. "][\128-\191]*"
   for _, record in ipairs(records) do
      local row = record.pieces[2] and table.concat(record.pieces) or record.pieces[1] or ""
      local clean = row:match(clean_start) > #row
      if not clean then row = row:gsub("[%s\0]+", ""):gsub("%*$", "") end
      if not is_annotation(record.name, row) then
         local stray = not clean and row:match(first_stray)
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

---@class vlakern.SequenceFile
---@field sequences vlakern.AlignmentRecord[] at least one
---@field headers vlakern.ComplexHeader[]
---@field is_stockholm boolean
---@field fail vlakern.Fail

---@param path string
---@param with_colons boolean? whether ":" may stand in a sequence, as it does between chains
---@return vlakern.SequenceFile
return function(path, with_colons)
   local text, fail = files.read_text(path), files.failure(path)
   local is_stockholm = text:find "^%s*# STOCKHOLM" ~= nil
   local records, headers = (is_stockholm and stockholm_records or fasta_records)(text, fail)
   local sequences = sequences_of(records, with_colons and "-A-Za-z.:" or "-A-Za-z.", fail)
   if #sequences == 0 then fail "it holds no sequence" end
   return {sequences = sequences, headers = headers or {}, is_stockholm = is_stockholm, fail = fail}
end
