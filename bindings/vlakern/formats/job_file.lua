-- The job that a file of sequences holds: one chain's alignment, ColabFold's A3M of a complex, or chains joined by ":".
local a3m = require "vlakern.formats.a3m"
local files = require "vlakern.formats.files"
local job_layout = require "vlakern.formats.job_layout"

local job_file = {}

-- Far more than any machine can fold. It keeps a mistyped number of copies from filling the memory.
local MOST_RESIDUES = 100000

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

---@param header vlakern.ComplexHeader
---@param fail vlakern.Fail
---@return integer
function job_file.residues_of(header, fail)
   local entities, ends = listed_entities(header, fail)
   local residues = 0
   for i, entity in ipairs(entities) do residues = residues + (ends[i] - (ends[i - 1] or 0)) * entity.copies end
   return residues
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
         if job_layout.has_residues(pieces[place]) then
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

--- The chains of a record, which joins them by ":".
---@param file vlakern.SequenceFile
---@param record vlakern.AlignmentRecord
---@return string[]
function job_file.chains_of(file, record)
   if #record.row > MOST_RESIDUES then file.fail("line %d: it has over %d residues", record.line, MOST_RESIDUES) end
   local chains = {}
   for sequence in (record.row:upper() .. ":"):gmatch "(.-):" do
      chains[#chains + 1] = sequence:match "^%u+$" or file.fail(
         "line %d: each chain%s needs residues and no gaps, got %s", record.line,
         record.row:find ":" and " between ':'" or "", files.quote(sequence))
   end
   return chains
end

--- A file's name without its folder and its endings.
---@param path string
---@return string
function job_file.stem(path)
   local base = path:match "[^/]*$":gsub("%.[Gg][Zz]$", "")
   return base:match "^(.+)%." or base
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

---@param file vlakern.SequenceFile
---@param path string
---@return vlakern.Job
function job_file.to_job(file, path)
   local joined
   for _, record in ipairs(file.sequences) do joined = joined or record.row:find(":", 1, true) and record end
   local is_fasta = not (file.is_a3m or files.extension(path) == "a3m")
   local read ---@type vlakern.Job
   if joined then
      if file.sequences[2] or file.headers[1] then
         file.fail("line %d: a sequence with ':' between its chains must be alone in its file", joined.line)
      end
      read = job_layout.for_multimer(job_layout.unaligned_parts(job_file.chains_of(file, joined)))
   elseif file.headers[1] then
      local parts, duplicates = sort_rows(file)
      read = job_layout.for_multimer(parts)
      read.duplicates = duplicates
   else
      if is_fasta then refuse_separate_sequences(file) end
      local alignment = a3m.distinct_rows(file)
      read = {chains = {alignment.rows[1]}, rows = alignment.rows, duplicates = alignment.duplicates}
   end
   read.aligned, read.duplicates = file.sequences[2] ~= nil and read.rows[2] ~= nil, read.duplicates or 0
   local title = is_fasta and not file.sequences[2] and file.sequences[1].title or ""
   read.name = title:match "%S.*%S" or title:match "%S" or job_file.stem(path)
   return read
end

return job_file
