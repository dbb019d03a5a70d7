-- vk.load and vk.save.
local vk = require "vlakern.core" ---@class vlakern
local check = require "vlakern.check"
local files = require "vlakern.formats.files"
local model_folder = require "vlakern.formats.model_folder"
local numpy = require "vlakern.formats.numpy"
local pytorch = require "vlakern.formats.pytorch"
local safetensors = require "vlakern.formats.safetensors"
local source = require "vlakern.formats.source"

local DEEPEST_NESTING = 32

--- The contents decide the format, since weights come under all sorts of extensions.
---@param path string
---@param place vlakern.LoadPlace
---@return any
local function read_file(path, place)
   local file <close> = files.open(path)
   local fail = files.failure(path)
   local start, message = file:read(512)
   if not start then fail("%s", message or "the file is empty") end
   local bytes = source.from_file(file, fail)
   if start:find(numpy.MAGIC, 1, true) == 1 then return numpy.read_array(bytes, place) end
   if start:find "^PK\3\4" or start:find "^PK\5\6" then
      local archive <close> = source.open_archive(path, bytes)
      local folder = pytorch.find_folder(archive)
      return folder and pytorch.read(archive, folder, place, path) or numpy.read_archive(archive, place)
   end
   if start:find "^....\0\0\0\0{" then return safetensors.read(bytes, place, path) end
   if start:find "^\x80[\2-\5]" then
      fail "it is a bare pickle, or from PyTorch before 1.6: save it again with a newer torch.save"
   end
   if start:find "^\x1F\x8B" then fail "it is compressed with gzip: run gunzip on it" end
   files.refuse_impostor(start, fail)
   fail "it is not a safetensors, .npy, .npz or PyTorch file"
end

--- Reads a safetensors, .npz or PyTorch file as a table of tensors by name, or an .npy file as one tensor.
--- A model's folder, as Hugging Face's hub has it, gives the tensors of all its shards. No number changes unless
--- `dtype` names a type for the floating ones: other integer types widen, and labels from Python still count from 0.
--- A checkpoint's other objects are passed over with a warning, and never run.
--- ```lua
--- local path = os.tmpname() .. ".safetensors"
--- vk.save(path, {x = vk.ones {2, 3}})
--- local x = vk.load(path, {device = "cpu"}).x
--- os.remove(path)
--- ```
---@param path string
---@param options? {device: string?, dtype: string?}
---@return any
function vk.load(path, options)
   options = check.options(options, {device = "string", dtype = "string"})
   local place = {device = check.device(options.device),
      dtype = options.dtype and check.choice("dtype", options.dtype, {"float32", "bfloat16", "float16", "float64"})}
   return model_folder.read_weights(path, function(file) return read_file(file, place) end)
end

--- The tensors of nested tables in the order of their names, which dots join.
---@param tensors table
---@return {name: string, value: vlakern.Tensor}[]
local function named_entries(tensors)
   local entries, seen = {}, {}
   local function visit(parent, prefix, depth)
      if depth > DEEPEST_NESTING then check.fail("tables are nested more than %d deep", DEEPEST_NESTING) end
      for key, value in pairs(parent) do
         if type(key) ~= "string" then check.fail("a name must be a string, got %s", check.describe(key)) end
         local name = prefix .. key
         if not utf8.len(name) or name:find "\0" then
            check.fail("a name must be UTF-8 with no NUL, got %s", files.quote(name))
         end
         if type(value) == "table" then
            visit(value, name .. ".", depth + 1)
         else
            if seen[name] then check.fail("two tensors are named %s", files.quote(name)) end
            seen[name] = true
            entries[#entries + 1] = {name = name, value = check.type(files.quote(name), value, "tensor")}
         end
      end
   end
   visit(tensors, "", 1)
   table.sort(entries, function(a, b) return a.name < b.name end)
   return entries
end

--- Writes tensors by name to a .safetensors or .npz file, or one tensor to an .npy file. The names of nested tables
--- are joined by dots. The file is replaced atomically: after an error the old one is as it was.
--- ```lua
--- local path = os.tmpname() .. ".npz"
--- vk.save(path, {weight = vk.eye(3), bias = vk.zeros {3}})
--- os.remove(path)
--- ```
---@param path string
---@param tensors table|vlakern.Tensor
function vk.save(path, tensors)
   local fail = files.failure(path)
   local extension = path:lower():match "%.(%a+)$"
   if extension == "npy" then
      return numpy.write_array(path, check.type("what an .npy file holds", tensors, "tensor"))
   end
   local write = extension == "safetensors" and safetensors.write or extension == "npz" and numpy.write_archive
      or fail "the name must end in .safetensors, .npz or .npy"
   if type(tensors) ~= "table" then
      fail("it needs a table of tensors by name, as in {x = t}, got %s", check.describe(tensors))
   end
   write(path, named_entries(tensors))
end

check.publish(vk, "vlakern", {"load", "save"})
