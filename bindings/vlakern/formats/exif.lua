-- The orientation in an image's EXIF data.
local exif = {}

local ORIENTATION_TAG, ENTRY_BYTES = 0x112, 12
-- How each of TIFF's unsigned types unpacks.
local INTEGER_FORMS = {[1] = "I1", [3] = "I2", [4] = "I4"}

-- For each orientation, whether rows and columns change places, and then which axes are reversed.
local TURNS = {{false, {}}, {false, {-1}}, {false, {-2, -1}}, {false, {-2}},
   {true, {}}, {true, {-1}}, {true, {-2, -1}}, {true, {-2}}}

---@param bytes string
---@return integer
local function find_orientation(bytes)
   local order = assert(({II = "<", MM = ">"})[bytes:sub(1, 2)])
   local count, first = string.unpack(order .. "I2", bytes, string.unpack(order .. "I4", bytes, 5) + 1)
   for entry = first, first + (count - 1) * ENTRY_BYTES, ENTRY_BYTES do
      local tag, kind, _, value_at = string.unpack(order .. "I2I2I4", bytes, entry)
      if tag == ORIENTATION_TAG then return (string.unpack(order .. INTEGER_FORMS[kind], bytes, value_at)) end
   end
   return 1
end

--- The image as a viewer shows it, or nil if the data cannot be read.
---@param image vlakern.Tensor [..., height, width]
---@param bytes string
---@return vlakern.Tensor?
function exif.upright(image, bytes)
   local readable, orientation = pcall(find_orientation, (bytes:gsub("^Exif\0\0", "")))
   -- Some phones write 0 for an orientation that they do not know.
   local turn = readable and TURNS[math.max(orientation, 1)]
   if not turn then return nil end
   if turn[1] then image = image:transpose(-2, -1) end
   return turn[2][1] and image:flip(turn[2]) or image
end

return exif
