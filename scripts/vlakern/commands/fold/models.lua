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
local function choose(options, is_complex)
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
local function load_model(choice, options)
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

---@class fold.Loaded
---@field model alphafold.Model
---@field room number the bytes that a job may take

--- A run's models. Many jobs keep them all on the device, and one job has one there at a time.
---@class fold.Models
---@field options table
---@field choices table<boolean, fold.Choice[]> for complexes, and for single chains
---@field loaded table<string, fold.Loaded> by path
---@field held integer how many may be loaded at once
local Models = {}
Models.__index = Models

---@param is_complex boolean
---@return fold.Choice[]
function Models:chosen(is_complex)
   self.choices[is_complex] = self.choices[is_complex] or choose(self.options, is_complex)
   return self.choices[is_complex]
end

--- The room leaves space for all the models, loaded or not, so that a job's result does not depend on those before it.
---@param choice fold.Choice
---@return fold.Loaded
function Models:get(choice)
   local key, on = choice.path or choice.number, {device = self.options.device}
   if self.loaded[key] then return self.loaded[key] end
   if self.held == 1 then self.loaded = {} end
   -- No scope frees a model's layers.
   collectgarbage()
   local before = vk.memory.stats(on).live
   local model = vk.scope(load_model, choice, self.options)
   collectgarbage()
   local stats = vk.memory.stats(on)
   self.loaded[key] = {model = model, room = stats.limit - self.held * (stats.live - before)}
   return self.loaded[key]
end

--- Finds the weights that these jobs need, and loads none yet.
---@param entries vlakern.JobEntry[]
---@param options table
---@return fold.Models
function models.open(entries, options)
   local all, paths = setmetatable({options = options, choices = {}, loaded = {}, held = 0}, Models), {}
   for _, entry in ipairs(entries) do
      for _, choice in ipairs(entry.fault and {} or all:chosen(entry.is_complex)) do
         all.held, paths[choice.path or choice] = all.held + (paths[choice.path or choice] and 0 or 1), true
      end
   end
   if not options.is_screen then all.held = 1 end
   return all
end

return models
