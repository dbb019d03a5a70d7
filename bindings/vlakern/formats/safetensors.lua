-- safetensors: the header's length in 8 bytes, a JSON header, then every tensor's bytes with no gaps.
local elements = require "vlakern.formats.elements"
local files = require "vlakern.formats.files"
local internal = require "vlakern.internal"
local notes = require "vlakern.formats.notes"

local safetensors = {}

-- Enough for 100,000 tensors. Parsed JSON takes tens of times its own size.
local LONGEST_HEADER = 16 << 20
local METADATA = "__metadata__"

---@param name any
---@param fields any
---@param fail vlakern.Fail
---@return table
local function parse_entry(name, fields, fail)
   local function fail_entry(format, ...) fail("%s: %s", files.quote(name), format:format(...)) end
   if type(fields) ~= "table" or type(fields.dtype) ~= "string" then fail_entry "the header gives it no dtype" end
   local element = elements.find("safetensors", fields.dtype)
      or fail_entry("the type %s is not supported", files.quote(fields.dtype)) --[[@as vlakern.Element]]
   local bytes, range = elements.byte_count(fields.shape, element.size, fail_entry), fields.data_offsets
   if not elements.are_counts(range) or #range ~= 2 then fail_entry "data_offsets is not a pair of positions" end
   if range[2] - range[1] ~= bytes then
      fail_entry("its shape needs %d bytes, and data_offsets gives %d", bytes, range[2] - range[1])
   end
   return {name = name, element = element, shape = fields.shape, first = range[1], bytes = bytes, fail = fail_entry}
end

--- The header's entries in the order of their data. Since they may not overlap, they cannot outgrow the file.
---@param header table
---@param data_size integer
---@param fail vlakern.Fail
---@return table[]
local function parse_header(header, data_size, fail)
   local entries = {}
   for name, fields in pairs(header) do
      if name ~= METADATA then entries[#entries + 1] = parse_entry(name, fields, fail) end
   end
   table.sort(entries, function(a, b) return a.first < b.first or (a.first == b.first and a.bytes < b.bytes) end)
   local position = 0
   for _, entry in ipairs(entries) do
      if entry.first ~= position then entry.fail "its data overlaps another tensor's, or follows a gap" end
      position = position + entry.bytes
   end
   if position > data_size then fail("the file is cut short: it has %d of %d bytes of data", data_size, position) end
   if position < data_size then fail("%d bytes follow the last tensor", data_size - position) end
   return entries
end

---@param source vlakern.Source
---@param place vlakern.LoadPlace
---@param path string
---@return table<string, vlakern.Tensor>
function safetensors.read(source, place, path)
   local length = string.unpack("<i8", source:take(8))
   if length < 0 or length > LONGEST_HEADER then
      source.fail("the header claims %d bytes, and the limit is %d", length, LONGEST_HEADER)
   end
   local header, message = internal.json_decode(source:take(length))
   if not header then source.fail("the header is not valid JSON: %s", files.quote(message)) end
   local tensors = {}
   for _, entry in ipairs(parse_header(header, source.left, source.fail)) do
      tensors[entry.name] = elements.read(source, entry, place, entry.fail)
   end
   -- "format" only says which library wrote the file.
   local keys = {}
   for key in pairs(type(header[METADATA]) == "table" and header[METADATA] or {}) do
      if key ~= "format" then keys[#keys + 1] = tostring(key) end
   end
   table.sort(keys)
   notes.pass_over(path, "its metadata", keys)
   return tensors
end

---@param path string
---@param entries {name: string, value: vlakern.Tensor}[]
function safetensors.write(path, entries)
   local function element_of(entry) return assert(elements.find("dtype", entry.value:dtype())) end
   -- The widest go first, so that every tensor is aligned for readers that map the file.
   table.sort(entries, function(a, b)
      local a_size, b_size = element_of(a).size, element_of(b).size
      return a_size > b_size or (a_size == b_size and a.name < b.name)
   end)
   local fields, position = {}, 0
   for i, entry in ipairs(entries) do
      if entry.name == METADATA then files.failure(path)("safetensors reserves the name %s", METADATA) end
      local element = element_of(entry)
      local stop = position + entry.value:numel() * element.size
      fields[i] = ('%s:{"dtype":"%s","shape":[%s],"data_offsets":[%d,%d]}'):format(internal.json_quote(entry.name),
         element.safetensors, table.concat(entry.value:shape(), ","), position, stop)
      position = stop
   end
   local header = "{" .. table.concat(fields, ",") .. "}"
   if #header > LONGEST_HEADER then
      files.failure(path)("the header would have %d bytes, and the limit is %d", #header, LONGEST_HEADER)
   end
   files.replace(path, function(write)
      write(string.pack("<s8", header .. (" "):rep(-#header % 8)))
      for _, entry in ipairs(entries) do write(entry.value:bytes()) end
   end)
end

return safetensors
