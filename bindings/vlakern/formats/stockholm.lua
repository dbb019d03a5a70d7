-- Stockholm alignments, a line at a time. jackhmmer's reach gigabytes, nearly all of it gaps and annotation, so each
-- piece of a row becomes A3M as it arrives, and rows that are equal so far share their text.
local files = require "vlakern.formats.files"
local internal = require "vlakern.internal"

-- A row's text is set aside at this length, so that long rows are not copied for each block.
local LONGEST_TAIL = 512

--- Sequences are known by their numbers, in lists: a table for each would outweigh its residues.
---@class vlakern.StockholmReader
---@field fail vlakern.Fail
---@field numbers table<string, integer|false> by name; false for an annotation
---@field names string[]
---@field lines integer[] where each starts
---@field columns integer[] how many of them each has had
---@field heads table<integer, string[]>
---@field tails string[]
---@field query string its piece of this block
---@field shared table<string, string> this block's tails
---@field ended boolean?
local Reader = {}
Reader.__index = Reader

--- HH-suite's secondary structure, and a consensus before the query, are no sequences.
---@param name string
---@return boolean
function Reader:is_annotation(name)
   return name:find "^s[sa]_dssp$" ~= nil or name == "ss_pred" or name == "ss_conf"
      or not self.names[1] and (name:lower() == "consensus" or name:find "_consensus$" ~= nil)
end

---@param index integer
---@param piece string
function Reader:add_piece(index, piece)
   if index == 1 then self.query, self.shared = piece, {} end
   local row = internal.columns_to_a3m(piece, self.query)
   self.columns[index] = self.columns[index] + #piece
   local stray = not row and piece:match "[^-A-Za-z.][\128-\191]*"
   if stray then
      self.fail("line %d: %s holds %s, which is neither a residue nor a gap", self.lines[index],
         files.quote(self.names[index]), files.quote(stray))
   elseif not row or self.columns[index] ~= self.columns[1] then
      self:refuse_length(index)
   elseif row ~= "" then
      local tail = self.tails[index] .. row
      tail = self.shared[tail] or tail
      self.shared[tail] = tail
      if #tail > LONGEST_TAIL then
         self.heads[index] = self.heads[index] or {}
         table.insert(self.heads[index], tail)
      end
      self.tails[index] = #tail > LONGEST_TAIL and "" or tail
   end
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
   local index = self.numbers[name]
   if index == nil then
      index = not self:is_annotation(name) and #self.names + 1
      self.numbers[name] = index
      if index then
         self.names[index], self.lines[index], self.columns[index], self.tails[index] = name, number, 0, ""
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
---@return vlakern.AlignmentRecord[]
---@return integer
function Reader:finish()
   -- Cut between two blocks, it would pass for a shorter protein.
   if not self.ended then self.fail "the file is cut short: a Stockholm alignment ends with '//'" end
   local records, seen = {}, {}
   self.numbers, self.shared = {}, {}
   for index, name in ipairs(self.names) do
      if self.columns[index] ~= self.columns[1] then self:refuse_length(index) end
      local row = self.heads[index] and table.concat(self.heads[index]) .. self.tails[index] or self.tails[index]
      if not seen[row] then records[#records + 1] = {name = name, line = self.lines[index], row = row} end
      seen[row], self.heads[index], self.tails[index] = true, nil, nil
   end
   return records, #self.names - #records
end

---@param fail vlakern.Fail
---@return vlakern.StockholmReader
return function(fail)
   return setmetatable({fail = fail, numbers = {}, names = {}, lines = {}, columns = {}, heads = {}, tails = {},
      query = "", shared = {}}, Reader)
end
