-- Sample files, and files built by hand, for the tests of vk.load.
local internal = require "vlakern.internal"
local support = require "tests.support"

local formats = {}

function formats.sample(name)
   return "tests/data/files/" .. name
end

-- Small files that were once misread or refused.
function formats.awkward(name)
   return "tests/data/awkward/" .. name
end

function formats.gzip(name, text)
   local path = support.temporary(name, text)
   support.output {"gzip", path}
   return path .. ".gz"
end

function formats.npy(descr, shape, data)
   local header = ("{'descr': %s, 'fortran_order': False, 'shape': (%s), }\n"):format(descr, shape)
   return "\x93NUMPY\1\0" .. string.pack("<s2", header) .. data
end

function formats.safetensors(header, data)
   return string.pack("<s8", header) .. data
end

-- `members` holds names and bytes in turn.
function formats.write_zip(path, members)
   assert(internal.zip_write(path, members))
   return path
end

function formats.zip(members)
   return support.read(formats.write_zip(support.temporary "archive.zip", members))
end

function formats.unzip(path)
   local archive <close>, listed = internal.zip_open(path)
   local members = {}
   for position, member in ipairs(listed) do
      local stream <close> = internal.zip_member(archive, position)
      members[2 * position - 1], members[2 * position] = member.name, internal.zip_read(stream, member.size)
   end
   return members
end

return formats
