-- How much memory a job takes, and so whether it is folded whole or in pieces.
local check = require "vlakern.check"
local pieces = require "vlakern.pieces"
local templates = require "vlakern.models.alphafold.templates"

local memory = {}

local IN_PIECES = pieces.cut(16)
local ITEM_SIZES = {float16 = 2, bfloat16 = 2, float32 = 4, float64 = 8}
-- The pool rounds a block up by at most an eighth.
local ROUNDING = 1.125

---@param model alphafold.Model
---@param job alphafold.Job
---@return integer
local function template_slots(model, job)
   if not (model.multimer or model.has_templates and job.templates) then return 0 end
   local most = 0
   for _, own in ipairs(job.templates or {}) do most = math.max(most, #own) end
   return math.min(model.multimer and most + 1 or math.max(most, 1), templates.SLOTS)
end

--- Bounds on the bytes that a job takes beside the weights: what lasts through a pass, and its largest stage.
---@param model alphafold.Model
---@param job alphafold.Job
---@param settings {clusters: integer, extra: integer}
---@return number whole
---@return number in_pieces
function memory.needed(model, job, settings)
   local parts, residues, rows = model.parts, #table.concat(job.chains), job.rows and #job.rows or 1
   local item, wide, slots = ITEM_SIZES[model.dtype], ITEM_SIZES[parts.wide.dtype], template_slots(model, job)
   local clusters, squared = math.min(settings.clusters, rows), residues ^ 2
   local z, wide_z = squared * parts.main.c_z * item, squared * parts.main.c_z * wide
   local t = slots > 0 and squared * parts.template_width * item or 0
   local m, wide_t = residues * (clusters + slots) * parts.main.c_m * item, t * wide / item
   local extra_m = residues * math.max(math.min(settings.extra, rows - clusters), 1) * parts.extra.c_m * item
   local features = residues * clusters * 49 * 4
   local lasting = z + residues * (5 * rows + 2 ^ 15) + squared * 5 * wide + 2 ^ 22
   local drawing = 3 * features + math.min(rows * residues, 2 ^ 20) * 256
   local embedding_m = features + m * (wide / item + (job.templates and 2 or 1))
   -- The lines are: embedding z, the templates, the two stacks, and the structure module with the heads.
   local whole = slots * t + math.max(drawing, embedding_m,
      features + 3 * wide_z,
      features + wide_z + (model.multimer and z + 3 * wide_t + 6 * t or 2 * z + slots * (3 * t + 2 * wide_t)),
      features + 6 * z + extra_m, features + 7 * extra_m, 6 * z + (model.multimer and 2 or 1) * m, 7 * m,
      wide_z + math.max(wide_z + squared * 48 * wide, squared * 192 * wide))
   local in_pieces = (model.multimer and 0 or slots * t) + math.max(drawing, embedding_m,
      features + z + wide_z / 4,
      features + (model.multimer and math.max((slots > 1 and wide_t or 0) + 2.4 * t, t + 1.2 * wide_t) or 1.4 * t),
      features + 1.35 * z + 2 * extra_m, 1.35 * z + m,
      squared * 76 * wide)
   return ROUNDING * (lasting + whole), ROUNDING * (lasting + in_pieces)
end

--- The way to fold a job in `room` bytes. It raises where there is none.
---@param model alphafold.Model
---@param job alphafold.Job
---@param settings {clusters: integer, extra: integer}
---@param room number
---@return vlakern.Cut
function memory.cut_for(model, job, settings, room)
   local whole, in_pieces = memory.needed(model, job, settings)
   if whole <= room then return pieces.WHOLE end
   if in_pieces <= room then return IN_PIECES end
   return check.fail("%d residues need %.3g GiB on %s beside the weights, and there are %.3g GiB",
      #table.concat(job.chains), math.min(whole, in_pieces) / 2 ^ 30, model.device, math.max(room, 0) / 2 ^ 30)
end

return memory
