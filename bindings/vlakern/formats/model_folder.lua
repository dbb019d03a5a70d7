-- A model's folder, as Hugging Face's hub has it: config.json, and the weights in one file or in shards with an index.
local files = require "vlakern.formats.files"
local internal = require "vlakern.internal"

local model_folder = {}

local WEIGHT_FILES = {"model.safetensors", "model.safetensors.index.json", "pytorch_model.bin",
   "pytorch_model.bin.index.json"}
local LONGEST_JSON = 16 << 20

--- What the name of a file in this folder, or beside this file, starts with.
---@param path string
---@return string
local function folder_of(path)
   return internal.list_folder(path) and path:gsub("/*$", "/", 1) or path:match "^.*/" or ""
end

---@param path string
---@return table
local function read_object(path)
   local fail = files.failure(path)
   local file <close> = files.open(path)
   if (file:seek "end" or 0) > LONGEST_JSON then fail("the limit for JSON is %d bytes", LONGEST_JSON) end
   local object, message = internal.json_decode(files.read_text(path))
   if not object then fail("it is not valid JSON: %s", files.quote(message)) end
   return object[1] == nil and object or fail "it must be a JSON object, and is a list"
end

--- The shard of each tensor, and the shards in order.
---@param path string
---@return table<string, string>
---@return string[]
local function read_index(path)
   local fail, shard_of, shards, listed = files.failure(path), read_object(path).weight_map, {}, {}
   if type(shard_of) ~= "table" or not next(shard_of) then fail "it has no weight_map" end
   for name, shard in pairs(shard_of) do
      if type(shard) ~= "string" or not shard:find "^[^/%c]+$" then
         fail("the shard of %s must be a file beside the index, got %s", files.quote(name), files.quote(shard))
      end
      if not listed[shard] then shards[#shards + 1], listed[shard] = shard, true end
   end
   table.sort(shards)
   return shard_of, shards
end

---@param path string
---@param read_file fun(path: string): any
---@return table<string, any>
local function read_shards(path, read_file)
   local fail, folder, tensors = files.failure(path), folder_of(path), {}
   local shard_of, shards = read_index(path)
   -- A download that stopped half way is told before gigabytes are read.
   for _, shard in ipairs(shards) do files.open(folder .. shard):close() end
   for _, shard in ipairs(shards) do
      local part = read_file(folder .. shard)
      if type(part) ~= "table" then fail("%s holds one array, and tensors by name are needed", files.quote(shard)) end
      for name, value in pairs(part) do
         if tensors[name] ~= nil then fail("%s is in two shards", files.quote(name)) end
         tensors[name] = value
      end
   end
   for name, shard in pairs(shard_of) do
      if tensors[name] == nil then fail("it lists %s, which is not in %s", files.quote(name), files.quote(shard)) end
   end
   return tensors
end

--- What `read_file` gives for a file, or for all the weights of a folder or of an index.
---@param path string
---@param read_file fun(path: string): any
---@return any
function model_folder.read_weights(path, read_file)
   local fail = files.failure(path)
   local names = internal.list_folder(path)
   if not names then return path:find "%.index%.json$" and read_shards(path, read_file) or read_file(path) end
   for _, wanted in ipairs(WEIGHT_FILES) do
      for _, name in ipairs(names) do
         if name == wanted then return model_folder.read_weights(folder_of(path) .. name, read_file) end
      end
   end
   fail("the folder has no %s or %s: name the file of weights", table.concat(WEIGHT_FILES, ", ", 1, #WEIGHT_FILES - 1),
      WEIGHT_FILES[#WEIGHT_FILES])
end

--- The config.json in a folder or beside a file, and its path.
---@param path string
---@return table
---@return string
function model_folder.read_config(path)
   local config = folder_of(path) .. "config.json"
   return read_object(config), config
end

return model_folder
