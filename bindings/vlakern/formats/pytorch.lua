-- What torch.save writes: a zip archive with a pickle, data.pkl, whose tensors are views of the storages in data/.
local vk = require "vlakern.core"
local elements = require "vlakern.formats.elements"
local files = require "vlakern.formats.files"
local notes = require "vlakern.formats.notes"
local pickle = require "vlakern.formats.pickle"

local pytorch = {}

local LONGEST_PICKLE = 16 << 20
local DEEPEST_NESTING = 32
local MOST_VALUES = 1000000
local LONGEST_NAME = 1000
-- Views with gaps or turned axes are copied. Many of one storage must not make a small file large.
local MOST_COPIES = 16
local PYG_DATA = "torch_geometric.data.data.Data"
local REMEDY = "save a model's state_dict(), and NumPy's arrays as torch.as_tensor(array)"

---@param value any
---@param fail vlakern.Fail
---@return integer[]
local function counts_of(value, fail)
   local counts = pickle.kind(value) == "list" and #value.items <= 64 and value.items --[[@as table]]
   if not elements.are_counts(counts) then fail "a tensor's sizes or strides are damaged" end
   return table.move(counts, 1, #counts, 1, {})
end

--- `arguments` are (storage, offset, shape, strides, requires_grad, hooks), then the type in version 3, then flags.
---@param version integer
---@return table
local function tensor_constructor(version)
   return {kind = "constructor", make = function(arguments, fail)
      local storage, offset = arguments[1], arguments[2]
      local typed, flags = version == 3 and arguments[7] or storage, arguments[version == 3 and 8 or 7]
      local shape, strides = counts_of(arguments[3], fail), counts_of(arguments[4], fail)
      local unknown = pickle.kind(typed) == "object" and typed.name
      if unknown then fail("the type %s is not supported", files.quote(unknown)) end
      if pickle.kind(storage) ~= "storage" or type(typed) ~= "table" or not typed.element or #shape ~= #strides
         or not elements.are_counts {offset or false} then
         fail "a tensor's description is damaged"
      end
      if pickle.kind(flags) == "dict" and next(flags.items) then
         fail "a tensor is a negated or conjugated view: clone() it before saving"
      end
      return {kind = "tensor", storage = storage, element = typed.element, offset = offset, shape = shape,
         strides = strides}
   end}
end

--- A constructor that stands for its first argument.
---@param kind string
---@return table
local function wrapper_of(kind)
   return {kind = "constructor", make = function(arguments, fail)
      return pickle.kind(arguments[1]) == kind and arguments[1] or fail("a %s in the pickle is damaged", kind)
   end}
end

--- A tensor of a subclass, or with attributes: (constructor, class, its arguments, attributes). PyG's `EdgeIndex` is an
--- empty shell around its attribute `_data`.
---@param arguments any[]
---@param fail vlakern.Fail
---@return table
local function subclass_tensor(arguments, fail)
   local make, class, given, state = table.unpack(arguments, 1, 4)
   if pickle.kind(make) == "constructor" and make.make ~= subclass_tensor and pickle.kind(given) == "list" then
      return make.make(given.items, fail)
   end
   local name = pickle.kind(class) == "object" and class.name or ""
   local inner = name:find "^torch_geometric%." and pickle.kind(state) == "dict" and state.items._data
   return pickle.kind(inner) == "tensor" and inner
      or fail("a tensor of the class %s is not supported", files.quote(name))
end

local NAMES = {
   ["torch._tensor._rebuild_from_type_v2"] = {kind = "constructor", make = subclass_tensor},
   ["torch._utils._rebuild_tensor_v2"] = tensor_constructor(2),
   ["torch._utils._rebuild_tensor_v3"] = tensor_constructor(3),
   ["torch._utils._rebuild_parameter"] = wrapper_of "tensor",
   ["torch._utils._rebuild_parameter_with_state"] = wrapper_of "tensor",
   ["torch.Size"] = wrapper_of "list",
   ["collections.Counter"] = wrapper_of "dict", -- MultiStepLR's milestones
   ["collections.OrderedDict"] = {kind = "constructor", make = function(arguments, fail)
      return #arguments == 0 and pickle.new_dict() or fail "it was saved by Python 2"
   end},
   ["torch.storage.UntypedStorage"] = {kind = "type", element = elements.find("dtype", "uint8")},
}
for _, element in ipairs(elements.ALL) do NAMES["torch." .. element.torch] = {kind = "type", element = element} end

---@class vlakern.Checkpoint
---@field archive vlakern.Archive
---@field folder string
---@field place vlakern.LoadPlace
---@field big_endian boolean
---@field storages table<string, {element: vlakern.Element, values: vlakern.Tensor}>
---@field copies_left integer in bytes
local Checkpoint = {}
Checkpoint.__index = Checkpoint

--- `id` is ("storage", type, key, device, count).
---@param id any
---@return table
function Checkpoint:describe_storage(id)
   local fields = pickle.kind(id) == "list" and id.items or {}
   if pickle.kind(fields[2]) == "object" then
      self.archive.fail("the type %s is not supported", files.quote(fields[2].name))
   elseif fields[1] ~= "storage" or pickle.kind(fields[2]) ~= "type" or type(fields[3]) ~= "string" then
      self.archive.fail "a storage's description is damaged"
   end
   return {kind = "storage", element = fields[2].element, key = fields[3]}
end

--- A storage's elements as one axis. It is read once, and its tensors share it as they did in PyTorch.
---@param key string
---@param element vlakern.Element
---@param fail vlakern.Fail
---@return vlakern.Tensor
function Checkpoint:storage(key, element, fail)
   if not self.storages[key] then
      local member = self.archive.by_name[self.folder .. "data/" .. key] or fail "its storage is not in the archive"
      local layout = {shape = {member.size // element.size}, element = element, big_endian = self.big_endian}
      self.storages[key] = {element = element, values = self.archive:read(member, function(source)
         return elements.read(source, layout, self.place, fail)
      end)}
   end
   if self.storages[key].element ~= element then fail "its storage is also used with another type" end
   return self.storages[key].values
end

--- A view whose axes are only turned, as a transposed or channels-last weight's are. Nil for any other.
---@param values vlakern.Tensor
---@param view table
---@param shape integer[]
---@param count integer
---@return vlakern.Tensor?
local function without_gaps(values, view, shape, count)
   local axes, stored, back, stride = {}, {}, {}, 1
   for axis = 1, #shape do axes[axis] = axis end
   table.sort(axes, function(a, b) return view.strides[a] > view.strides[b] end)
   for place = #axes, 1, -1 do
      local axis = axes[place]
      if shape[axis] > 1 and view.strides[axis] ~= stride then return nil end
      stored[place], back[axis], stride = shape[axis], place, stride * shape[axis]
   end
   return values:narrow(1, view.offset + 1, count):reshape(stored):permute(back)
end

--- The elements that a view covers, where an expanded axis has length 1.
---@param values vlakern.Tensor
---@param view table
---@param fail vlakern.Fail
---@return vlakern.Tensor
function Checkpoint:distinct_elements(values, view, fail)
   local shape, count, last, dense = {}, 1, view.offset + 0.0, true
   for axis = #view.shape, 1, -1 do
      local stride = view.strides[axis]
      shape[axis] = stride == 0 and 1 or view.shape[axis]
      dense = dense and (shape[axis] == 1 or stride == count)
      count, last = count * shape[axis], last + (shape[axis] - 1.0) * stride
   end
   if last >= values:numel() then fail "it reaches past the end of its storage" end
   if dense then return values:narrow(1, view.offset + 1, count):reshape(shape) end
   self.copies_left = self.copies_left - count * view.element.size
   if self.copies_left < 0 then fail("the strided views are over %d times the size of the file", MOST_COPIES) end
   local turned = without_gaps(values, view, shape, count)
   if turned then return turned:contiguous() end
   local index = vk.tensor(view.offset + 1, {dtype = "int64", device = values:device()})
   for axis, length in ipairs(shape) do
      index = index:unsqueeze(-1) + vk.arange(0, length - 1, {device = values:device()}) * view.strides[axis]
   end
   return values:index_select(1, index:flatten()):reshape(shape)
end

---@param view table
---@param name string
---@return vlakern.Tensor
function Checkpoint:tensor(view, name)
   local function fail(format, ...) self.archive.fail("%s: %s", files.quote(name), format:format(...)) end
   if elements.byte_count(view.shape, view.element.size, fail) == 0 then
      return vk.zeros(view.shape, elements.placed(view.element, self.place))
   end
   local values = self:storage(view.storage.key, view.element, fail)
   return vk.scope(function() return self:distinct_elements(values, view, fail):expand(view.shape) end)
end

---@param value any
---@param key string
---@return any
local function attribute(value, key)
   return pickle.kind(value) == "object" and pickle.kind(value.state) == "dict" and value.state.items[key] or nil
end

--- PyTorch Geometric's `Data` as the dict of its attributes, and any other value as it is.
---@param value any
---@return any
local function unwrap_data(value)
   if pickle.kind(value) ~= "object" or value.name ~= PYG_DATA then return value end
   return attribute(attribute(value, "_store"), "_mapping") or value.state or value
end

--- A PyTorch Geometric dataset's processed file is (data, slices, class), or was (Data, slices). With slices, it holds
--- several graphs end to end, each of which numbers its nodes from 0: that must not pass for one graph.
---@param root any
---@return any
local function unwrap_dataset(root)
   local items = pickle.kind(root) == "list" and #root.items <= 3 and root.items or {}
   local class, slices = items[3] or items[1], pickle.kind(items[2])
   if pickle.kind(class) ~= "object" or class.name ~= PYG_DATA or (slices ~= "none" and slices ~= "dict") then
      return unwrap_data(root)
   end
   return slices == "none" and unwrap_data(items[1]) or {kind = "dict", items = {graphs = items[1], slices = items[2]}}
end

--- The leaves under `root` by name, and the objects that are passed over.
--- A pickle can share containers or hold cycles, so the walk itself has limits.
---@param root table
---@param fail vlakern.Fail
---@return table<string, any>
---@return string[]
local function leaves_by_name(root, fail)
   local leaves, passed, visited = {}, {}, 0
   local function visit(container, prefix, depth)
      if depth > DEEPEST_NESTING then fail("its containers are nested more than %d deep", DEEPEST_NESTING) end
      for key, item in pairs(container.items) do
         local value = unwrap_data(item)
         -- Lists count from 0, as in PyTorch's own names.
         local name, kind = prefix .. (container.kind == "list" and key - 1 or key), pickle.kind(value)
         visited = visited + 1
         if visited > MOST_VALUES then fail("it has more than %d values", MOST_VALUES) end
         if #name > LONGEST_NAME then fail("the name %s is over %d bytes long", files.quote(name), LONGEST_NAME) end
         if kind == "list" or kind == "dict" then
            visit(value, name .. ".", depth + 1)
         elseif kind == "tensor" or type(value) ~= "table" then
            if leaves[name] ~= nil then fail("two values are named %s", files.quote(name)) end
            leaves[name] = value
         elseif kind == "object" and value.name:find "^torch%._utils%._rebuild" then
            -- A model would run without this weight.
            fail("%s is a sparse, quantized or other special tensor (%s): save a plain one", files.quote(name),
               files.quote(value.name))
         elseif kind ~= "none" then
            passed[#passed + 1] = ("%s (%s)"):format(name, value.name or kind)
         end
      end
   end
   visit(root, "", 1)
   table.sort(passed)
   return leaves, passed
end

--- The folder that holds the pickle, if PyTorch wrote the archive.
---@param archive vlakern.Archive
---@return string?
function pytorch.find_folder(archive)
   for _, member in ipairs(archive.members) do
      local folder = member.name:match "^([^/]*/)data%.pkl$"
      if folder then return folder end
   end
end

---@param source vlakern.Source
---@return string
local function read_record(source)
   if source.left > LONGEST_PICKLE then
      source.fail("it has %d bytes, and the limit is %d", source.left, LONGEST_PICKLE)
   end
   return source:take(source.left)
end

---@param archive vlakern.Archive
---@param folder string
---@param place vlakern.LoadPlace
---@param path string
---@return vlakern.Tensor|table<string, any>
function pytorch.read(archive, folder, place, path)
   local order = archive.by_name[folder .. "byteorder"]
   local checkpoint = setmetatable({archive = archive, folder = folder, place = place, storages = {}, copies_left = 0,
      big_endian = order ~= nil and archive:read(order, read_record) == "big"}, Checkpoint)
   for _, member in ipairs(archive.members) do
      checkpoint.copies_left = checkpoint.copies_left + MOST_COPIES * member.size
   end
   local root = unwrap_dataset(pickle.decode(archive:read(archive.by_name[folder .. "data.pkl"], read_record), NAMES,
      function(id) return checkpoint:describe_storage(id) end, archive.fail))
   local kind = pickle.kind(root)
   if kind == "tensor" then return checkpoint:tensor(root, "the tensor") end
   if kind == "object" then archive.fail("it holds a %s, which is never run: %s", files.quote(root.name), REMEDY) end
   if kind ~= "dict" and kind ~= "list" then archive.fail("it holds a %s, and no tensors", kind) end
   local leaves, passed = leaves_by_name(root, archive.fail)
   local has_tensors = false
   for name, value in pairs(leaves) do
      if type(value) == "table" then leaves[name], has_tensors = checkpoint:tensor(value, name), true end
   end
   if passed[1] and not has_tensors then archive.fail("it has no tensors, only %s: %s", notes.list(passed), REMEDY) end
   notes.pass_over(path, "what is no tensor", passed)
   return leaves
end

return pytorch
