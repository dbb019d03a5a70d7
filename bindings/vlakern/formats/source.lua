-- Bytes to be read in order, from a file or from a member of a zip archive. A source knows how many it has left, so
-- that a file which claims more than it holds is refused before anything is allocated.
local files = require "vlakern.formats.files"
local internal = require "vlakern.internal"

local source = {}

-- Deflate cannot do better than this.
local BEST_COMPRESSION = 1032

---@class vlakern.Source
---@field left integer
---@field fail vlakern.Fail
---@field package read fun(count: integer): string?, string?
---@field package read_tensor fun(shape: integer[], dtype: string): vlakern.Tensor?, string?
local Source = {}
Source.__index = Source

---@param count integer
function Source:need(count)
   if count > self.left then self.fail("the file is cut short: it needs %d more bytes and has %d", count, self.left) end
end

--- The next `count` bytes.
---@param count integer
---@return string
function Source:take(count)
   self:need(count)
   if count == 0 then return "" end
   local bytes, message = self.read(count)
   if not bytes or #bytes < count then self.fail("%s", message or "the file is cut short") end
   self.left = self.left - count
   return bytes --[[@as string]]
end

--- The next bytes as a CPU tensor, with no copy between.
---@param shape integer[]
---@param dtype string
---@param size integer of one element
---@return vlakern.Tensor
function Source:take_tensor(shape, dtype, size)
   local tensor, message = self.read_tensor(shape, dtype)
   if not tensor then self.fail("%s", message or "the file is cut short") end
   ---@cast tensor -nil
   self.left = self.left - tensor:numel() * size
   return tensor
end

--- All of an open file, from its start.
---@param file file*
---@param fail vlakern.Fail
---@return vlakern.Source
function source.from_file(file, fail)
   local size = file:seek "end" or fail "it must be a regular file, not a pipe"
   file:seek "set"
   return setmetatable({left = size, fail = fail, read = function(count) return file:read(count) end,
      read_tensor = function(...) return internal.file_tensor(file, ...) end}, Source)
end

---@class vlakern.Archive
---@field members {name: string, size: integer, packed_size: integer, position: integer}[]
---@field by_name table<string, table>
---@field fail vlakern.Fail
---@field package handle any
local Archive = {}
Archive.__index = Archive

function Archive:__close() self.handle:free() end

--- Returns what `parse(source)` makes of a member, once its checksum has been seen to hold.
---@generic T
---@param member table
---@param parse fun(source: vlakern.Source): T
---@return T
function Archive:read(member, parse)
   local function fail(format, ...) self.fail("%s: %s", files.quote(member.name), format:format(...)) end
   local stream <close>, message = internal.zip_member(self.handle, member.position)
   if not stream then fail("%s", message) end
   local function read(count) return internal.zip_read(stream, count) end
   local bytes = setmetatable({left = member.size, fail = fail, read = read,
      read_tensor = function(...) return internal.zip_tensor(stream, ...) end}, Source)
   local result = parse(bytes)
   if bytes.left > 0 then fail("%d bytes follow its data", bytes.left) end
   -- libzip compares the checksum only on reading past the end.
   local more, damage = read(1)
   if more ~= "" then fail("it is damaged: %s", damage or "it is longer than the archive says") end
   return result
end

--- A zip archive, which the caller closes.
---@param path string
---@param file vlakern.Source
---@return vlakern.Archive
function source.open_archive(path, file)
   local handle, members = internal.zip_open(path)
   if not handle then file.fail("the zip archive is damaged or cut short (%s)", members) end
   local by_name, unclaimed = {}, file.left
   for position, member in ipairs(members) do
      local size, packed = member.size, member.packed_size
      local fault = by_name[member.name] and "is in the archive twice"
         or (packed < 0 or packed > unclaimed or size < 0 or size > packed * BEST_COMPRESSION)
         and "claims more bytes than the archive holds"
      if fault then
         handle:free()
         file.fail("%s %s", files.quote(member.name), fault)
      end
      member.position, by_name[member.name], unclaimed = position, member, unclaimed - packed
   end
   return setmetatable({members = members, by_name = by_name, fail = file.fail, handle = handle}, Archive)
end

return source
