-- What AlphaFold folds: the chains, and an alignment that spans them all.
require "vlakern"
local a3m = require "vlakern.formats.a3m"
local check = require "vlakern.check"
local files = require "vlakern.formats.files"
local read_sequences = require "vlakern.formats.sequences"

local job = {}

-- AlphaFold-Multimer's limits.
local MOST_PAIRED, MOST_ROWS_OF_A_CHAIN = 1024, 2048
-- Far more than any machine can fold. It keeps a mistyped number of copies from filling the memory.
local MOST_RESIDUES = 100000

---@class vlakern.Job
---@field chains string[] one sequence for every copy
---@field rows string[] A3M rows that span the chains; the first is the chains joined
---@field templates vlakern.Template[][]? for each chain
---@field name string? a lone FASTA record's title, or else the file's name without its ending
---@field aligned boolean? false where the file held nothing but the query
---@field duplicates integer? how many rows were dropped as repeats
---@field parts vlakern.JobParts? of a complex

---@class vlakern.JobParts
---@field entities {sequence: string, copies: integer, own: string[]}[] the distinct chains, with their unpaired rows
---@field paired string[][] rows with a piece for each distinct chain; the first is the query

--- Cuts a row after each chain's last column, so that an insertion between two chains is the second's.
---@param row string
---@param ends integer[] each chain's last column
---@return string[] pieces
---@return integer columns
local function split_row(row, ends)
   local pieces, columns, start, next_end = {}, 0, 1, ends[1]
   for first, after in row:gmatch "()[A-Z-]+()[a-z]*" do
      columns = columns + after - first
      while next_end and next_end <= columns do
         local last = after - 1 - (columns - next_end)
         pieces[#pieces + 1], start = row:sub(start, last), last + 1
         next_end = ends[#pieces + 1]
      end
   end
   return pieces, columns
end

---@param piece string
---@return boolean
local function has_residues(piece) return piece:match "^[-a-z]*()" <= #piece end

--- The distinct chains that a header lists, and the last column of each.
---@param header vlakern.ComplexHeader
---@param fail vlakern.Fail
---@return table[], integer[]
local function listed_entities(header, fail)
   local entities, ends, residues, next_copies = {}, {}, 0, (header.copies .. ","):gmatch "(%d*),"
   for digits in (header.lengths .. ","):gmatch "(%d*)," do
      local length, copies = tonumber(digits) or 0, tonumber(next_copies() or "") or 0
      residues = residues + (length + 0.0) * copies
      if length < 1 or copies < 1 then
         fail("line %d: each chain needs a length and a number of copies, both at least 1", header.line)
      elseif residues > MOST_RESIDUES then
         fail("line %d: the complex has more than %d residues", header.line, MOST_RESIDUES)
      end
      entities[#entities + 1], ends[#ends + 1] = {copies = copies, own = {}}, (ends[#ends] or 0) + length
   end
   if next_copies() then fail("line %d: there are more numbers of copies than lengths", header.line) end
   return entities, ends
end

--- Sorts the rows of ColabFold's A3M into the paired ones and each chain's own.
---@param file vlakern.SequenceFile
---@return vlakern.JobParts
---@return integer duplicates
local function sort_rows(file)
   local fail, header = file.fail, file.headers[1]
   if file.headers[2] then fail("line %d: another complex starts here, and one is expected", file.headers[2].line) end
   local entities, ends = listed_entities(header, fail)
   local paired, seen, duplicates = {}, {}, 0
   for i, record in ipairs(file.sequences) do
      local pieces, columns = split_row(a3m.without_dots(record.row), ends)
      if i == 1 and columns ~= ends[#ends] then
         fail("line %d: the lengths add up to %d, and the query has %d columns", header.line, ends[#ends], columns)
      end
      a3m.check_columns(record, columns, ends[#ends], fail)
      local covered, key = {}, (record.title or record.name) .. "\n" .. record.row
      for place, entity in ipairs(entities) do
         if has_residues(pieces[place]) then
            covered[#covered + 1], entity.sequence = place, entity.sequence or pieces[place]
         end
      end
      if seen[key] then
         duplicates = duplicates + 1
      elseif covered[2] then
         paired[#paired + 1] = pieces
      elseif covered[1] then
         table.insert(entities[covered[1]].own, pieces[covered[1]])
      end
      seen[key] = true
   end
   local query = {}
   for place, entity in ipairs(entities) do
      query[place] = (entity.sequence or ""):match "^%u+$"
         or fail("the first row that covers chain %d must be its sequence, with no gaps or insertions", place)
   end
   -- Without pairing, no row holds the whole query.
   if query[2] and table.concat(paired[1] or {}) ~= table.concat(query) then table.insert(paired, 1, query) end
   return {entities = entities, paired = paired}, duplicates
end

--- The chains of a record that joins them by ":".
---@param file vlakern.SequenceFile
---@param record vlakern.AlignmentRecord
---@return string[]
local function split_chains(file, record)
   if file.sequences[2] or file.headers[1] then
      file.fail("line %d: a sequence with ':' between its chains must be alone in its file", record.line)
   end
   local chains = {}
   for sequence in (record.row:upper() .. ":"):gmatch "(.-):" do
      chains[#chains + 1] = sequence:match "^%u+$" or file.fail(
         "line %d: each chain between ':' needs residues and no gaps, got %s", record.line, files.quote(sequence))
   end
   return chains
end

--- As in ColabFold, equal chains come to stand together, and each is its own alignment.
---@param chains string[]
---@return vlakern.JobParts
local function unaligned_parts(chains)
   local entities, query, by_sequence = {}, {}, {}
   for _, sequence in ipairs(chains) do
      local entity = by_sequence[sequence] or {sequence = sequence, copies = 0, own = {sequence}}
      if entity.copies == 0 then entities[#entities + 1], query[#query + 1] = entity, sequence end
      entity.copies, by_sequence[sequence] = entity.copies + 1, entity
   end
   return {entities = entities, paired = {query[2] and query}}
end

--- The chains, and the first paired rows with each piece repeated for its copies.
---@param parts vlakern.JobParts
---@param most integer
---@return string[], string[]
local function chains_and_paired_rows(parts, most)
   local chains, rows = {}, {}
   for _, entity in ipairs(parts.entities) do
      for _ = 1, entity.copies do chains[#chains + 1] = entity.sequence end
   end
   for i = 1, math.min(#parts.paired, most) do
      local repeated = {}
      for place, entity in ipairs(parts.entities) do repeated[place] = parts.paired[i][place]:rep(entity.copies) end
      rows[i] = table.concat(repeated)
   end
   return chains, rows
end

--- AlphaFold-Multimer's layout: a chain's own rows span all its copies.
---@param parts vlakern.JobParts
---@return vlakern.Job
local function lay_out(parts)
   local chains, rows = chains_and_paired_rows(parts, MOST_PAIRED)
   local paired, before, after = #rows, 0, #table.concat(chains)
   for place, entity in ipairs(parts.entities) do
      local room, width = MOST_ROWS_OF_A_CHAIN, #entity.sequence * entity.copies
      for i = 1, paired do room = room - (has_residues(parts.paired[i][place]) and 1 or 0) end
      local left, right = ("-"):rep(before), ("-"):rep(after - width)
      for i = 1, math.min(#entity.own, room) do rows[#rows + 1] = left .. entity.own[i]:rep(entity.copies) .. right end
      before, after = before + width, after - width
   end
   return {chains = chains, rows = rows, parts = parts}
end

--- A job that `read` gave, as ColabFold lays a complex out for a monomer model: each copy has its chain's own rows to
--- itself, and none is dropped.
--- ```lua fragment
--- local job = require "vlakern.formats.job"
--- local complex = job.for_monomer_model(job.read "complex.a3m")
--- ```
---@param given vlakern.Job
---@return vlakern.Job
function job.for_monomer_model(given)
   local parts = check.type("job", given, "table").parts
   if not (parts and given.chains[2]) then return given end
   local chains, rows = chains_and_paired_rows(parts, math.maxinteger)
   rows[1] = table.concat(chains)
   local before = 0
   for _, entity in ipairs(parts.entities) do
      for _ = 1, entity.copies do
         local left, right = ("-"):rep(before), ("-"):rep(#rows[1] - before - #entity.sequence)
         for _, piece in ipairs(entity.own) do rows[#rows + 1] = left .. piece .. right end
         before = before + #entity.sequence
      end
   end
   local laid_out = {}
   for key, value in pairs(given) do laid_out[key] = value end
   laid_out.rows = rows
   return laid_out
end

--- DeepMind's FASTA for a complex has a record for each chain, and ColabFold's for each job. Neither is an alignment.
---@param file vlakern.SequenceFile
local function refuse_separate_sequences(file)
   local query, all_equal, equally_long = file.sequences[1].row, true, true
   for _, record in ipairs(file.sequences) do
      if not record.row:find "^%u+$" then return end
      all_equal, equally_long = all_equal and record.row == query, equally_long and #record.row == #query
   end
   if file.sequences[2] and (all_equal or not equally_long) then
      file.fail("its %d sequences are not an alignment: join a complex's chains by ':' in one record, and give "
         .. "separate jobs a file each", #file.sequences)
   end
end

--- The job that a FASTA of its chains would give.
---@param given vlakern.Job
---@return vlakern.Job
function job.without_alignment(given)
   local bare = lay_out(unaligned_parts(check.type("job", given, "table").chains))
   bare.name, bare.aligned, bare.duplicates = given.name, false, 0
   return bare
end

--- Reads what to fold: one chain's alignment as `alignment.read` does, ColabFold's A3M for a complex, or a FASTA record
--- whose chains are joined by ":".
--- ```lua fragment
--- local job = require("vlakern.formats.job").read "complex.a3m"
--- print(#job.chains, #job.rows)
--- ```
---@param path string
---@return vlakern.Job
function job.read(path)
   local file, joined = read_sequences(path), nil
   for _, record in ipairs(file.sequences) do joined = joined or record.row:find(":", 1, true) and record end
   local base = path:match "[^/]*$":gsub("%.[Gg][Zz]$", "")
   local is_fasta = not (file.is_a3m or base:lower():find "%.a3m$")
   local read ---@type vlakern.Job
   if joined then
      read = lay_out(unaligned_parts(split_chains(file, joined)))
   elseif file.headers[1] then
      local parts, duplicates = sort_rows(file)
      read = lay_out(parts)
      read.duplicates = duplicates
   else
      if is_fasta then refuse_separate_sequences(file) end
      local alignment = a3m.distinct_rows(file)
      read = {chains = {alignment.rows[1]}, rows = alignment.rows, duplicates = alignment.duplicates}
   end
   read.aligned, read.duplicates = file.sequences[2] ~= nil and read.rows[2] ~= nil, read.duplicates or 0
   local title = is_fasta and not file.sequences[2] and file.sequences[1].title or ""
   read.name = title:match "%S.*%S" or title:match "%S" or base:match "^(.+)%." or base
   return read
end

return check.publish(job, "vlakern.formats.job")
