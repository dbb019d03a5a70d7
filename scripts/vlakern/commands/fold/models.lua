-- Which models the fold command runs, and where their weights are.
local vk = require "vlakern"
local alphafold = require "vlakern.models.alphafold"
local command = require "vlakern.command"
local files = require "vlakern.formats.files"

local models = {}

local PUBLISHED_AT = "https://storage.googleapis.com/alphafold/alphafold_params_2022-12-06.tar"
local DEMO_BLOCKS = 2

---@class fold.Choice
---@field number integer the model's, from 1 to 5
---@field path string? nil for random weights
---@field type string? what it must turn out to be

--- The name that ColabFold gives to a model of this kind.
---@param model alphafold.Model
---@return string
function models.type_of(model)
   return model.multimer and "alphafold2_multimer_v3" or model.has_pae and "alphafold2_ptm" or "alphafold2"
end

---@return string
local function colabfold_cache()
   local cache = os.getenv "XDG_CACHE_HOME" or ""
   return (cache ~= "" and cache or (os.getenv "HOME" or "") .. "/.cache") .. "/colabfold"
end

--- ColabFold and DeepMind keep the files in `params`, and a user may well name that folder itself.
---@param folder string
---@param name string
---@return string
local function find_weights(folder, name)
   for _, path in ipairs {folder .. "/params/" .. name, folder .. "/" .. name} do
      if files.same(path, path) then return path end
   end
   return command.fail("there is no %s in %s or its params folder: unpack DeepMind's %s there, or give --data DIR or "
      .. "--weights FILE", name, folder, PUBLISHED_AT)
end

--- The models to run, in order. Each file is known to open.
---@param options table
---@param is_complex boolean
---@return fold.Choice[]
function models.choose(options, is_complex)
   if options.weights then
      files.open(options.weights):close()
      local number = tonumber(options.weights:match "model_([1-5])[^/]*$" or "1") --[[@as integer]]
      return {{number = number, path = options.weights, type = options.model_type}}
   end
   local chosen, order = {}, options.model_order or {1, 2, 3, 4, 5}
   local kind = options.model_type or is_complex and "alphafold2_multimer_v3" or "alphafold2_ptm"
   for i = 1, math.min(options.num_models or options.input and 5 or 1, #order) do
      chosen[i] = {number = order[i], type = kind}
      if options.input then
         local name = ("params_model_%d%s.npz"):format(order[i], kind:match "^alphafold2(.*)")
         chosen[i].path = find_weights(options.data or colabfold_cache(), name)
         files.open(chosen[i].path):close()
      end
   end
   return chosen
end

---@param choice fold.Choice
---@param options table
---@return alphafold.Model
function models.load(choice, options)
   if not choice.path then
      vk.seed(choice.number)
      return alphafold.random {multimer = choice.type == "alphafold2_multimer_v3", templates = options.templates,
         blocks = DEMO_BLOCKS, dtype = options.dtype, device = options.device}
   end
   local model = alphafold.load(choice.path, {dtype = options.dtype, device = options.device})
   if choice.type and choice.type ~= models.type_of(model) then
      command.fail("%s holds a model of type %s, not %s", choice.path, models.type_of(model), choice.type)
   end
   return model
end

return models
