-- The fields of a cloud that point somewhere, and so must turn with it.
local vk = require "vlakern.core"
local axes = require "vlakern.formats.axes"
local check = require "vlakern.check"
local notes = require "vlakern.formats.notes"
local pcd = require "vlakern.formats.pcd"

-- CloudCompare writes scalar_Nx.
local NORMAL_STEMS = {n = true, scalarn = true, normal = true, normals = true, scalarnormal = true}
-- A Gaussian splat's orientation, as (w, x, y, z) of any length.
local SPLAT = {"rot_0", "rot_1", "rot_2", "rot_3"}

--- Replaces the fields `names` by `turn` of them side by side, if they all hold real numbers.
---@param fields table<string, vlakern.Tensor>
---@param names string[]
---@param turn fun(rows: vlakern.Tensor): vlakern.Tensor
---@return boolean
local function replace(fields, names, turn)
   local list = {}
   for i, name in ipairs(names) do
      if not (fields[name] and fields[name]:dtype():find "float") then return false end
      list[i] = fields[name]:to "float64"
   end
   local turned = turn(vk.stack(list, -1))
   for i, name in ipairs(names) do fields[name] = turned:select(-1, i):to(fields[name]:dtype()):contiguous() end
   return true
end

--- What a file carried beside its points that has a direction.
---@param layout vlakern.CloudLayout
---@return string[]
local function carried_directions(layout)
   local found = {layout.pcd and layout.pcd.viewpoint ~= pcd.ORIGIN and "VIEWPOINT" or nil}
   for _, element in ipairs(layout.ply and layout.ply.elements or {}) do
      local names = {}
      for i, line in ipairs(element.body and element.count > 0 and element.lines or {}) do
         names[i] = line:match "(%S+)%s*$"
      end
      for _, vector in ipairs(axes.vectors(names)) do
         found[#found + 1] = ("%s %s %s of %s"):format(names[vector.x], names[vector.y], names[vector.z], element.name)
      end
   end
   return found
end

--- A cloud's fields after a rotation. Those that may have a direction, and are not known to, are named in a warning.
---@param cloud vlakern.Cloud
---@param quat vlakern.Tensor
---@return table<string, vlakern.Tensor>
return function(cloud, quat)
   local fields, names, unturned = {}, {}, carried_directions(cloud.layout or {})
   for name, values in pairs(cloud.fields or {}) do
      fields[name], names[#names + 1] = check.type("a field", values, "tensor"):to(values:device()), tostring(name)
   end
   table.sort(names)
   quat = quat:to "float64"
   local function turn_normals(rows) return vk.pose.transform(rows, quat) end
   for _, vector in ipairs(axes.vectors(names)) do
      local own = {names[vector.x], names[vector.y], names[vector.z], names[vector.w]}
      if vector.w or not (NORMAL_STEMS[vector.stem] and replace(fields, own, turn_normals)) then
         unturned[#unturned + 1] = table.concat(own, " ")
      end
   end
   local function turn_splats(rows)
      while quat:dim() < rows:dim() do quat = quat:unsqueeze(-2) end
      return vk.pose.compose(quat, nil, rows, nil) * rows:norm(-1, {keepdim = true})
   end
   if fields.rot_0 and (fields.rot_4 or not replace(fields, SPLAT, turn_splats)) then
      unturned[#unturned + 1] = "rot_*"
   end
   if fields.f_rest_0 then unturned[#unturned + 1] = "f_rest_* (colours by direction)" end
   if fields.column_4 and fields.column_6 then
      unturned[#unturned + 1] = "column_4 and after (name any normals nx, ny, nz)"
   end
   if unturned[1] then notes.warn("the cloud", "left unturned: %s", notes.list(unturned)) end
   return fields
end
