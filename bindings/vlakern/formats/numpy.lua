-- NumPy's .npy, a header that is a Python dict and then the bytes, and .npz, a zip archive of those.
local elements = require "vlakern.formats.elements"
local files = require "vlakern.formats.files"
local internal = require "vlakern.internal"

local numpy = {}

numpy.MAGIC = "\x93NUMPY"
-- NumPy's own limit.
local LONGEST_HEADER = 10000
local ALIGNMENT = 64
-- The magic, the version, the length and the closing newline.
local FRAME_BYTES = 11
local EMPTY_ARCHIVE = "PK\5\6" .. ("\0"):rep(18)

---@param source vlakern.Source
---@return string descr, boolean fortran_order, integer[] shape
local function read_header(source)
   local fail = source.fail
   if source:take(#numpy.MAGIC) ~= numpy.MAGIC then fail "it is not a NumPy array" end
   local version = source:take(2):byte()
   if version < 1 or version > 3 then fail("version %d of the .npy format is not supported", version) end
   local width = version == 1 and 2 or 4
   local length = string.unpack("<I" .. width, source:take(width))
   if length > LONGEST_HEADER then fail("the header claims %d bytes, and the limit is %d", length, LONGEST_HEADER) end
   local header = source:take(length):gsub("%s", ""):gsub('"', "'")
   if header:find("'descr':[", 1, true) then fail "arrays of records are not supported: save each field by itself" end
   local descr, order = header:match "'descr':'([^']*)'", header:match "'fortran_order':(%a+)"
   local sizes = header:match "'shape':%(([%dL,]*)%)"
   if not (descr and sizes and (order == "True" or order == "False")) then fail "the header is damaged" end
   local shape = {}
   for size in sizes:gmatch "%d+" do shape[#shape + 1] = tonumber(size) end
   return descr, order == "True", shape
end

---@param bytes string
---@param order string
---@param fail vlakern.Fail
---@return string
local function utf32_to_utf8(bytes, order, fail)
   return (bytes:gsub("....", function(unit)
      local code = string.unpack(order == ">" and ">I4" or "<I4", unit)
      if code > 0x10FFFF then fail "a string in it is damaged" end
      return utf8.char(code)
   end))
end

--- One string, or a list of them.
---@param source vlakern.Source
---@param descr string
---@param shape integer[]
---@return string|string[]
local function read_strings(source, descr, shape)
   local order, kind, digits = descr:match "^(.)(.)(%d%d?%d?%d?%d?%d?%d?%d?%d?)$"
   local size = digits and tonumber(digits) * (kind == "U" and 4 or 1)
   if not size or #shape > 1 or (size == 0 and #shape > 0) then
      source.fail "strings are supported only singly and in lists"
   end
   local bytes, strings = source:take(elements.byte_count(shape, size, source.fail)), {}
   for i = 1, shape[1] or 1 do
      local text = bytes:sub((i - 1) * size + 1, i * size)
      if kind == "U" then text = utf32_to_utf8(text, order, source.fail) end
      strings[i] = text:match "^.*[^\0]" or ""
   end
   return #shape == 0 and strings[1] or strings
end

---@param source vlakern.Source
---@param place vlakern.LoadPlace
---@return vlakern.Tensor|string|string[]
function numpy.read_array(source, place)
   local descr, fortran_order, shape = read_header(source)
   local order, kind = descr:match "^([<>|=])(.+)$"
   if kind == "O" then source.fail "it holds pickled Python objects, which are never loaded" end
   if kind and kind:find "^[SU]" then return read_strings(source, descr, shape) end
   local element = elements.find("numpy", kind) or source.fail("the type %s is not supported", files.quote(descr))
   local layout = {shape = shape, element = element, big_endian = order == ">", fortran_order = fortran_order}
   return elements.read(source, layout, place, source.fail)
end

---@param archive vlakern.Archive
---@param place vlakern.LoadPlace
---@return table<string, vlakern.Tensor|string|string[]>
function numpy.read_archive(archive, place)
   local arrays = {}
   for _, member in ipairs(archive.members) do
      local name = member.name:match "^(.*)%.npy$"
         or archive.fail("it is neither an .npz nor a PyTorch file: it holds %s", files.quote(member.name))
      arrays[name] = archive:read(member, function(source) return numpy.read_array(source, place) end)
   end
   return arrays
end

---@param tensor vlakern.Tensor
---@param name string
---@param path string
---@return string
local function header_of(tensor, name, path)
   local kind, shape = assert(elements.find("dtype", tensor:dtype())).numpy, tensor:shape()
   if not kind then
      files.failure(path)("%s is bfloat16, which NumPy lacks: convert it to float32, or use .safetensors", name)
   end
   local fields = ("{'descr': '<%s', 'fortran_order': False, 'shape': (%s%s), }"):format(kind,
      table.concat(shape, ", "), #shape == 1 and "," or "")
   local padding = -(FRAME_BYTES + #fields) % ALIGNMENT
   return numpy.MAGIC .. "\1\0" .. string.pack("<s2", fields .. (" "):rep(padding) .. "\n")
end

---@param path string
---@param tensor vlakern.Tensor
function numpy.write_array(path, tensor)
   local header = header_of(tensor, "the tensor", path)
   files.replace(path, function(write) write(header, tensor:bytes()) end)
end

---@param path string
---@param entries {name: string, value: vlakern.Tensor}[]
function numpy.write_archive(path, entries)
   -- libzip deletes an archive that has no members.
   if #entries == 0 then return files.replace(path, EMPTY_ARCHIVE) end
   local members = {}
   for i, entry in ipairs(entries) do
      members[2 * i - 1] = entry.name .. ".npy"
      members[2 * i] = header_of(entry.value, files.quote(entry.name), path) .. entry.value:bytes()
   end
   files.replace_with_draft(path, function(draft, ensure) ensure(internal.zip_write(draft, members)) end)
end

return numpy
