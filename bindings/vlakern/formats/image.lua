-- vk.read_image.
local vk = require "vlakern.core" ---@class vlakern
local check = require "vlakern.check"
local exif = require "vlakern.formats.exif"
local files = require "vlakern.formats.files"
local internal = require "vlakern.internal"
local notes = require "vlakern.formats.notes"

-- Browsers and phones save these under names that end in .jpg.
local OTHER_FORMATS = {["^RIFF....WEBP"] = "WebP", ["^GIF8"] = "GIF", ["^....ftyphei"] = "HEIC",
   ["^....ftypavi"] = "AVIF", ["^II%*\0"] = "TIFF", ["^MM\0%*"] = "TIFF", ["^BM....\0\0\0\0"] = "BMP"}

--- What a file holds beside its pixels.
---@class vlakern.ImageExtras
---@field exif string?
---@field has_profile boolean?
---@field has_more_pictures boolean?

--- Each reader gives red, green and blue as [3, height, width]: bytes, or int32 for 16 bits.
---@param path string
---@param bytes string
---@return vlakern.Tensor
---@return vlakern.ImageExtras
local function read_png(path, bytes)
   local pixels, fault = internal.decode_png(bytes)
   if not pixels then files.failure(path)("%s", fault) end
   local planes, opaque = pixels:movedim(3, 1), 255
   if #planes == 8 then planes, opaque = planes[{{1, -1, 2}}]:to "int32":mul_(256):add_(planes[{{2, -1, 2}}]), 65535 end
   if planes[4]:amin():item() < opaque then notes.warn(path, "passed over its transparency") end
   -- The decoder has seen that the chunks are whole, up to the last.
   local extras, at = {}, 9
   repeat
      local size, name, start = string.unpack(">I4c4", bytes, at)
      if name == "eXIf" then extras.exif = bytes:sub(start, start + size - 1) end
      if name == "iCCP" then extras.has_profile = true end
      if name == "fdAT" then extras.has_more_pictures = true end
      at = start + size + 4
   until name == "IEND"
   return planes[{{1, 3}}], extras
end

---@param path string
---@param bytes string
---@return vlakern.Tensor
---@return vlakern.ImageExtras
local function read_jpeg(path, bytes)
   local pixels, fault = internal.decode_jpeg(bytes)
   if not pixels then files.failure(path)("%s", fault) end
   local planes = pixels:movedim(3, 1)
   if #planes == 4 then
      notes.assume(path, "its CMYK is stored as Adobe's is, and became RGB by the plain formula")
      planes = planes[{{1, 3}}]:to "float32":mul_(planes[4]):div_(255):round_():to "uint8"
   end
   -- The segments before the first scan. Markers D0 to D7 and 01 have no length.
   local extras = {}
   local marker, at = bytes:match("^\xFF+(.)()", 3)
   while marker and marker ~= "\xDA" do
      local size = marker:find "[\1\xD0-\xD7]" and 0 or string.unpack(">I2", bytes, at)
      local segment = marker .. bytes:sub(at + 2, at + size - 1)
      extras.exif = extras.exif or segment:match "^\xE1Exif\0.(.*)"
      if segment:find "^\xE2ICC_PROFILE\0" then extras.has_profile = true end
      if segment:find "^\xE2MPF\0" then extras.has_more_pictures = true end
      marker, at = bytes:match("^\xFF+(.)()", at + size)
   end
   return planes, extras
end

---@param start string
---@param fail vlakern.Fail
local function refuse(start, fail)
   for pattern, name in pairs(OTHER_FORMATS) do
      if start:find(pattern) then fail("it is in the format %s: convert it to PNG or JPEG", name) end
   end
   files.refuse_impostor(start, fail)
   fail "it is not a PNG or JPEG file"
end

--- The contents decide the format, and any other is refused from its first bytes.
---@param path string
---@return vlakern.Tensor
---@return vlakern.ImageExtras
local function read_planes(path)
   local file <close> = files.open(path)
   local fail = files.failure(path)
   local start, message = file:read(512)
   if not start then fail("%s", message or "the file is empty") end
   local read = start:find "^\x89PNG" and read_png or start:find "^\xFF\xD8" and read_jpeg
   if not read then refuse(start, fail) end
   return read(path, start .. (file:read "a" or ""))
end

--- Reads a PNG or JPEG file as red, green and blue, turned as its EXIF orientation says. It gives uint8, or with a
--- floating `dtype` values from 0 to 1, which keep all of a 16-bit file's levels.
--- ```lua
--- vk.show(vk.rand {20, 30}, "noise.png")
--- local image = vk.read_image("noise.png", {dtype = "float32"})
--- print(#image, image:le(1):all())  --> 3  true
--- ```
---@param path string
---@param options vlakern.Placement?
---@return vlakern.Tensor image [3, height, width]
function vk.read_image(path, options)
   options = check.options(options, {dtype = "string", device = "string"})
   local dtype = check.choice("dtype", options.dtype or "uint8", {"uint8", "float32", "bfloat16", "float16", "float64"})
   local device = check.device(options.device)
   local image, extras = read_planes(path)
   if extras.has_more_pictures then notes.warn(path, "passed over every picture but the first") end
   if extras.has_profile then notes.assume(path, "its colours are meant as stored; its ICC profile is not applied") end
   local upright = extras.exif and exif.upright(image, extras.exif)
   if extras.exif and not upright then notes.warn(path, "left unturned, since its EXIF data is damaged") end
   image = (upright or image):contiguous():to(device)
   local white = image:dtype() == "uint8" and 255 or 65535
   if dtype ~= "uint8" then return image:to(dtype == "float64" and dtype or "float32"):div_(white):to(dtype) end
   if white == 255 then return image end
   notes.warn(path, "rounded its 16 bits to 8; a floating dtype keeps them")
   return image:add_(128):floor_divide_(257):to "uint8"
end

check.publish(vk, "vlakern", {"read_image"})
