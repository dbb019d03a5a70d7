-- Stockholm alignments, a line at a time. jackhmmer's reach gigabytes, nearly all of it gaps and annotation, so each
-- piece of a row becomes A3M as it arrives, and a sequence takes no room while it equals an earlier one.
local a3m = require "vlakern.formats.a3m"
local files = require "vlakern.formats.files"
local internal = require "vlakern.internal"

--- Sequences are known by their numbers, in lists: a table for each would outweigh its residues.
---@class vlakern.StockholmReader
---@field fail vlakern.Fail
---@field numbers table<string, integer|false> by name; false for an annotation
---@field names string[]
---@field lines integer[] where each starts
---@field columns integer[] how many of them each has had
---@field rows integer[] for each sequence, the row that it equals so far
---@field starts {parent: integer, shared: integer}[] each row begins as `shared` bytes of another
---@field lengths integer[] of the rows so far
---@field pieces string[] the rows' pieces in this block
---@field blocks string[] those of the blocks before, with a line for each row
---@field forks table<string, integer> the rows that began in this block, by their parent and piece
---@field query string its piece of this block
---@field ended boolean?
---@field query_only boolean?
local Reader = {}
Reader.__index = Reader

--- HH-suite's secondary structure, and a consensus before the query, are no sequences.
---@param name string
---@return boolean
function Reader:is_annotation(name)
   return a3m.ANNOTATIONS[name]
      or not self.names[1] and (name:lower() == "consensus" or name:find "_consensus$" ~= nil)
end

function Reader:close_block()
   for row = 1, #self.starts do
      self.pieces[row] = self.pieces[row] or ""
      self.lengths[row] = self.lengths[row] + #self.pieces[row]
   end
   self.blocks[#self.blocks + 1] = table.concat(self.pieces, "\n") .. "\n"
   self.pieces, self.forks = {}, {}
end

--- The first of a row's sequences to come in a block continues it. Those that differ from that one branch off.
---@param index integer
---@param piece string in A3M
function Reader:continue_row(index, piece)
   local row = self.rows[index]
   self.pieces[row] = self.pieces[row] or piece
   if self.pieces[row] == piece then return end
   local key = row .. " " .. piece
   if not self.forks[key] then
      local new = #self.starts + 1
      self.starts[new] = {parent = row, shared = self.lengths[row]}
      self.forks[key], self.pieces[new], self.lengths[new] = new, piece, self.lengths[row]
   end
   self.rows[index] = self.forks[key]
end

---@param index integer
---@param piece string
function Reader:add_piece(index, piece)
   if index == 1 then
      self:close_block()
      self.query = piece
   end
   local converted = internal.columns_to_a3m(piece, self.query)
   self.columns[index] = self.columns[index] + #piece
   local stray = not converted and piece:match "[^-A-Za-z.][\128-\191]*"
   if stray then
      self.fail("line %d: %s holds %s, which is neither a residue nor a gap", self.lines[index],
         files.quote(self.names[index]), files.quote(stray))
   elseif not converted or self.columns[index] ~= self.columns[1] then
      self:refuse_length(index)
   end
   self:continue_row(index, converted)
end

---@param index integer
function Reader:refuse_length(index)
   self.fail("line %d: %s has %d aligned columns, and the query has %d", self.lines[index],
      files.quote(self.names[index]), self.columns[index], self.columns[1])
end

---@param line string
---@param number integer
function Reader:take(line, number)
   if line:byte() == 35 and not self.ended then return end -- "#"
   local name, rest = line:match "^[%s\0]*([^%s\0]*)[%s\0]*()"
   if name == "" then return end
   if self.ended then self.fail("line %d: a second alignment follows '//', and one is expected", number) end
   self.ended = name == "//"
   if self.ended or name:byte() == 35 then return end
   if self.query_only and name ~= (self.names[1] or name) then return end
   local index = self.numbers[name]
   if index == nil then
      index = not self:is_annotation(name) and #self.names + 1
      self.numbers[name] = index
      if index then
         self.names[index], self.lines[index], self.columns[index], self.rows[index] = name, number, 0, 1
      end
   end
   if not index then return end
   local piece = line:sub(rest)
   if piece:find(" ", 1, true) or piece:find("\t", 1, true) or piece:find("[%s\0*]", -1) then
      piece = piece:gsub("[%s\0]+", ""):gsub("%*$", "")
   end
   self:add_piece(index, piece)
end

--- The records, each with its row in A3M, less those whose row was there before; and how many those are.
---@param keep_repeats boolean?
---@return vlakern.AlignmentRecord[]
---@return integer
function Reader:finish(keep_repeats)
   -- Cut between two blocks, it would pass for a shorter protein.
   if not self.ended then self.fail "the file is cut short: a Stockholm alignment ends with '//'" end
   self:close_block()
   local texts, next_piece, records = {}, {}, {}
   for block, text in ipairs(self.blocks) do next_piece[block] = text:gmatch "([^\n]*)\n" end
   -- A block has no line for the rows that began after it, which come last.
   for row, start in ipairs(self.starts) do
      local parts = {(texts[start.parent] or ""):sub(1, start.shared)}
      for block = 1, #self.blocks do parts[#parts + 1] = next_piece[block]() end
      texts[row] = table.concat(parts)
   end
   for index, name in ipairs(self.names) do
      if self.columns[index] ~= self.columns[1] then self:refuse_length(index) end
      local row = self.rows[index]
      if texts[row] then records[#records + 1] = {name = name, line = self.lines[index], row = texts[row]} end
      if not keep_repeats then texts[row] = nil end
   end
   return records, #self.names - #records
end

---@param fail vlakern.Fail
---@param query_only boolean?
---@return vlakern.StockholmReader
return function(fail, query_only)
   return setmetatable({fail = fail, numbers = {}, names = {}, lines = {}, columns = {}, rows = {}, lengths = {0},
      starts = {{parent = 0, shared = 0}}, pieces = {}, blocks = {}, forks = {}, query = "",
      query_only = query_only}, Reader)
end
