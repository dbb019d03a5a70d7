-- vk.read_image, against Pillow.
local lu = require "luaunit"
local vk = require "vlakern"
local support = require "tests.support"

local tests = {}

local FOLDER = "tests/data/images/"
local expected = vk.load(FOLDER .. "expected.npz", {device = "cpu"})

local TRANSPARENT, SEVERAL = "warning: passed over its transparency", "warning: passed over every picture but the first"
local ROUNDED = "warning: rounded its 16 bits to 8; a floating dtype keeps them"
local NOTES = {
   ["alpha.png"] = TRANSPARENT, ["grey_alpha.png"] = TRANSPARENT, ["palette_alpha.png"] = TRANSPARENT,
   ["animated.png"] = SEVERAL, ["stereo.jpg"] = SEVERAL, ["deep.png"] = ROUNDED, ["deep_grey.png"] = ROUNDED,
   ["cmyk.jpg"] = "assumed: its CMYK is stored as Adobe's is, and became RGB by the plain formula",
   ["profile.jpg"] = "assumed: its colours are meant as stored; its ICC profile is not applied",
}

local function read_bytes(bytes) return support.notes(vk.read_image, support.temporary("image", bytes)) end

local function refused(text, bytes) support.assert_no_leak(support.assert_raises, text, read_bytes, bytes) end

support.on_devices(tests, "every_form_gives_its_pixels_and_its_notes", function(device)
   for name in support.output {"ls", FOLDER}:gmatch "[%w_]+%.[pj][np]g" do
      local pixels, white = expected[name]:to "float64", name:find "^deep" and 65535 or 255
      local notes, image = support.notes(vk.read_image, FOLDER .. name, {device = device})
      lu.assertEquals({image:dtype(), image:device(), image:is_contiguous()}, {"uint8", device, true})
      support.assert_equal(image, (pixels * 255 / white):round(), name)
      lu.assertEquals(notes:gsub(" tests/%S+:", ""), NOTES[name] and NOTES[name] .. "\n" or "", name)
      for _, dtype in ipairs(support.floats) do
         notes, image = support.notes(vk.read_image, FOLDER .. name, {dtype = dtype, device = device})
         lu.assertEquals(image:dtype(), dtype)
         support.assert_close(image, pixels / white, dtype == "float32" and 1e-7 or nil, name)
         lu.assertNotStrContains(notes, "rounded")
      end
   end
end)

function tests.test_a_file_that_is_cut_anywhere_is_refused()
   for _, name in ipairs {"colour.png", "turned_late.png", "colour.jpg", "progressive.jpg"} do
      local bytes, path = support.read(FOLDER .. name), support.temporary(name)
      for length = 4, #bytes - 1 do
         support.assert_raises("cut short", vk.read_image, support.write(path, bytes:sub(1, length)))
      end
   end
end

-- PNG has checksums. JPEG has none, so a changed byte may give another picture, but never a crash.
function tests.test_a_changed_byte()
   for _, name in ipairs {"turned.png", "turned_6.jpg", "progressive.jpg", "cmyk.jpg"} do
      local bytes, path = support.read(FOLDER .. name), support.temporary(name)
      for at = 1, #bytes do
         support.write(path, bytes:sub(1, at - 1) .. string.char(bytes:byte(at) ~ 0x11) .. bytes:sub(at + 1))
         local read, message = pcall(support.notes, vk.read_image, path)
         if name:find "png" or not read then lu.assertStrContains(message, "vlakern.read_image: " .. path) end
      end
   end
   local bytes = support.read(FOLDER .. "colour.jpg")
   refused("Corrupt JPEG data", bytes:sub(1, -40) .. bytes:sub(-2))
end

function tests.test_bytes_after_the_picture_change_nothing()
   for _, name in ipairs {"colour.png", "colour.jpg"} do
      support.assert_equal(select(2, read_bytes(support.read(FOLDER .. name) .. "a phone's trailer")), expected[name])
   end
end

function tests.test_damaged_exif_data_is_named()
   local notes, image = read_bytes((support.read(FOLDER .. "turned_6.jpg"):gsub("Exif\0\0II", "Exif\0\0??")))
   lu.assertStrContains(notes, "left unturned, since its EXIF data is damaged")
   support.assert_equal(image, expected["turned_1.jpg"])
end

function tests.test_too_many_pixels()
   local bytes = support.read(FOLDER .. "colour.jpg")
   local size_at = bytes:find "\xFF\xC0" + 5
   refused("it has 20000 x 30000 pixels, and the limit is 268435456",
      bytes:sub(1, size_at - 1) .. string.pack(">I2I2", 30000, 20000) .. bytes:sub(size_at + 4))
   refused("it has 2000000 x 2000000 pixels", support.read "tests/data/images/too_large")
end

function tests.test_other_files_are_named()
   refused("the file is empty", "")
   refused("it is in the format WebP", "RIFF\0\1\0\0WEBPVP8 ")
   refused("it is in the format HEIC", "\0\0\0\24ftypheic")
   refused("it is a web page", "<!DOCTYPE html>")
   refused("it is not a PNG or JPEG file", "P6 1 1 255 abc")
   support.assert_raises("Is a directory", vk.read_image, FOLDER)
   support.assert_raises("dtype must be uint8, float32", vk.read_image, FOLDER .. "grey.png", {dtype = "int64"})
end

return tests
