-- The command gat: runs a trained graph attention network on a graph.
local vk = require "vlakern"
local command = require "vlakern.command"
local files = require "vlakern.formats.files"
local gat = require "vlakern.models.gat"
local pyg = require "vlakern.models.gat.pyg"
local weights = require "vlakern.weights"

local fail = command.fail

local TEXT_ENDINGS = {csv = true, tsv = true, txt = true}
local HOLDERS = {model = true, net = true, network = true, model_state = true, weights = true}
local ARRAYS = {"x", "edge_index", "edge_attr", "y", "test_mask"}
local DEMO = {nodes = 2000, edges = 12000, sizes = {32, {8, 8}, {1, 7}}}

---@param parser table
local function add_options(parser)
   parser:option("--weights", "A PyTorch Geometric state dict: .safetensors, .pt or .npz."):argname "FILE"
   parser:option("--prefix", "The name under which a checkpoint holds the model, such as model or ema."):argname "NAME"
   parser:option("--input", "x and edge_index (counted from 0); perhaps edge_attr, y and test_mask."):argname "FILE"
   parser:option("--graph", "In place of --input: Matrix Market, SciPy .npz, or an edge list."):argname "FILE"
   parser:option("--features", "With --graph: .npy, .csv, or a file with x and the rest."):argname "FILE"
   parser:option("--columns", "With --graph: an edge list's columns, such as source,_,target,weight."):argname "NAMES"
   parser:option("--base", "With --graph: the number of the first node in an edge list."):choices {"0", "1"}
   parser:flag("--undirected", "With --graph: add the reverse of each edge that lacks one.")
   parser:option("--out", "Where to write logits: .safetensors, .npz or .npy."):argname "FILE"
   parser:option("--activation", "Between layers: " .. table.concat(gat.activations, ", ")
      .. " (default: elu; PyG's GAT class uses relu)."):choices(gat.activations):argname "NAME"
   parser:option("--negative-slope", "Of the scores' leaky ReLU (default: 0.2)."):argname "X":convert(function(text)
      local slope = tonumber(text)
      if slope and math.abs(slope) < 1e38 then return slope end
      return nil, ("needs a number, got '%s'"):format(text)
   end)
   parser:flag("--no-self-loops", "The layers were made with add_self_loops=False.")
   parser:flag("--average-last", "The last layer was made with concat=False; needed only if it has no bias.")
   parser:option("--seed", "Of the demo (default: 1)."):convert(command.integer(0)):argname "N"
end

---@param options table
local function check_options(options)
   local data = options.input or options.graph or options.features
   if options.input and (options.graph or options.features) then
      fail "give either --input, or --graph and --features"
   end
   if (options.graph == nil) ~= (options.features == nil) then fail "--graph and --features go together" end
   if not options.graph and (options.base or options.undirected or options.columns) then
      fail "--base, --columns and --undirected need --graph"
   end
   if (data or options.prefix) and not options.weights then fail "--weights is missing" end
   if options.weights and not data then fail "--weights needs --input, or --graph and --features" end
   if options.out and not (options.out:lower():match "%.np[yz]$" or options.out:lower():match "%.safetensors$") then
      fail "--out must end in .safetensors, .npz or .npy"
   end
   command.check_out(options, "weights", "input", "graph", "features")
end

--- Made on the CPU, so that both devices run the same network on the same data.
---@param options table
---@return table weights, table data
local function make_demo(options)
   local place, seed = {device = "cpu"}, options.seed or 1
   print(("demo: random weights and data, seed %d (--help tells how to run your own)"):format(seed))
   vk.seed(seed)
   return gat.random_weights(DEMO.sizes, place), {x = vk.randn({DEMO.nodes, DEMO.sizes[1]}, place),
      edge_index = vk.randint(0, DEMO.nodes - 1, {2, DEMO.edges}, place)}
end

---@param path string
---@return table
local function load_data(path)
   if TEXT_ENDINGS[files.extension(path)] then
      local x, names = vk.graph.read_features(path, {device = "cpu"})
      return {x = x, row_names = names}
   end
   local data = vk.load(path, {device = "cpu"})
   if vk.is_tensor(data) then data = {x = data} end
   if data["slices.x"] then
      fail("%s: it holds several graphs: save one, or Batch.from_data_list(...).to_dict()", path)
   end
   for _, name in ipairs(ARRAYS) do
      if data[name] ~= nil and not vk.is_tensor(data[name]) then fail("%s: %s is not an array", path, name) end
   end
   if not data.x then fail("%s: it has no x, the nodes' features", path) end
   if data.x:dim() ~= 2 then fail("%s: x must be [nodes, features], got %s", path, data.x:shape()) end
   command.pass_over(path, data, ARRAYS)
   data.row_names = nil
   return data
end

--- Also gives `data` the edge weights of a graph file, where the network wants one edge feature and has no other.
---@param options table
---@param data table
---@param network table
---@return vlakern.Graph
local function make_graph(options, data, network)
   local nodes = data.x:size(1)
   if not options.graph then
      if not data.edge_index then fail("%s: it has no edge_index", options.input) end
      return vk.graph.from_edges(data.edge_index, {base = 0, nodes = nodes, device = options.device})
   end
   local g, found = vk.graph.read(options.graph, {nodes = nodes, base = tonumber(options.base),
      columns = options.columns, names = data.row_names, undirected = options.undirected, device = options.device})
   if found.names and not data.row_names then
      print(("assumed: the features' rows are the nodes in the order in which the edges name them, %s to %s"):format(
         files.quote(found.names[1]), files.quote(found.names[#found.names])))
   end
   if found.ids then
      print(("assumed: the features' rows are the nodes %d to %d, in rising order"):format(found.ids[1]:item(),
         found.ids[-1]:item()))
   end
   if network.edge_inputs == 1 and found.weights and not data.edge_attr then
      print "assumed: the graph's edge weights are edge_attr"
      data.edge_attr = found.weights
   elseif found.weights then
      print(("not used: %s: the edges' weights"):format(options.graph))
   end
   return g
end

---@param network table
local function print_network(network)
   local layers = network.layers
   for _, layer in ipairs(layers) do
      print(("%s: %s"):format(layer.prefix == "" and "layer" or layer.prefix:sub(1, -2), layer))
   end
   local assumed = {
      #layers > 1 and ("%s between layers (--activation)"):format(network.activation) or "no activation",
      ("negative slope %g (--negative-slope)"):format(layers[1].negative_slope),
      layers[1].self_loops and "self loops added (--no-self-loops)" or "no self loops added",
      layers[#layers].concat_assumed and "the last layer concatenates its heads (--average-last)" or nil,
   }
   print("assumed: " .. table.concat(assumed, ", "))
end

--- Labels count from 0, and a negative one marks a node that has none.
---@param logits vlakern.Tensor
---@param y vlakern.Tensor
---@param mask vlakern.Tensor?
---@return string
local function describe_accuracy(logits, y, mask)
   local nodes, classes = logits:size(1), logits:size(2)
   y = y:flatten():to "float64"
   if y:numel() ~= nodes or classes < 2 or not y:eq(y:floor()):all():item() then
      return "not scored, as y is not one class for each node"
   elseif mask and (mask:numel() ~= nodes or mask:ne(0):logical_and(mask:ne(1)):any():item()) then
      return "not scored, as test_mask is not one flag for each node"
   elseif y:ge(classes):any():item() then
      return ("not scored, as y reaches %.0f and the classes are 0 to %d"):format(y:amax():item(), classes - 1)
   end
   local scored = mask and y:ge(0):logical_and(mask:flatten()) or y:ge(0)
   local hits = (logits:argmax(2) - 1):eq(y):logical_and(logits:isnan():any(2):logical_not())
   local right, total = hits:logical_and(scored):sum():item(), scored:sum():item()
   if total == 0 then return "not scored, as no labelled node is selected" end
   return ("%d of %d %s (%.1f%%)"):format(right, total, mask and "test nodes" or "nodes", 100 * right / total)
end

--- A checkpoint keeps the model under one name, and beside it single numbers such as the loss.
---@param model vlakern.Weights
---@param path string
---@return vlakern.Weights
local function without_scores(model, path)
   local holder, beside = nil, {}
   for _, name in ipairs(model:names()) do
      local top = name:match "^([^.]*)%..*%."
      if not top and model:tensors()[name]:dim() == 0 then
         beside[#beside + 1] = name
      elseif not top or top ~= (holder or top) or not HOLDERS[top] then
         return model
      end
      holder = top or holder
   end
   if not (holder and beside[1]) then return model end
   print(("assumed: %s: the model is under '%s' (--prefix), without %s"):format(path, holder,
      table.concat(beside, ", ")))
   return model:under(holder)
end

--- Weights do not tell where a Linear layer stands, so the user is shown the likeliest network, to check and run.
---@param model vlakern.Weights
---@param options table
local function refuse_linear_layers(model, options)
   local layers, in_layer, linears = pyg.find_prefixes(model), {}, {}
   for _, name in ipairs(model:names()) do
      for _, prefix in ipairs(layers) do in_layer[name] = in_layer[name] or name:sub(1, #prefix) == prefix end
      local linear = not in_layer[name] and name:match "^(.*)%.weight$"
      if linear and model:tensors()[name]:dim() ~= 2 then return end
      linears[#linears + 1] = linear or nil
   end
   if not (layers[1] and linears[1]) then return end
   local lua = {'local vk, gat = require "vlakern", require "vlakern.models.gat"',
      ('local w = require "vlakern.weights".open(%q, {prefix = %q})'):format(options.weights, model.prefix),
      ("local data = vk.load %q"):format(options.input or "data.pt"),
      "local x, g = data.x, vk.graph.from_edges(data.edge_index, {base = 0, nodes = #data.x})"}
   for _, prefix in ipairs(layers) do
      lua[#lua + 1] = ("x = gat.layer(w:under %q)(x, g):elu()"):format(prefix:sub(1, -2))
   end
   for i, name in ipairs(linears) do
      lua[#lua + 1] = ("x = vk.nn.linear(x, w:layer %q)%s"):format(name, i < #linears and ":elu()" or "")
   end
   fail("the weights do not tell where the Linear layers stand (%s). If they follow the GAT layers, each after an ELU, "
      .. "this Lua runs the model: %s; w:finish(); print(x)", table.concat(linears, ", "), table.concat(lua, "; "))
end

---@param options table
local function run(options)
   check_options(options)
   local model, data
   if options.weights then
      model = weights.open(options.weights, {prefix = options.prefix})
      if options.prefix and not model:names()[1] then
         fail("%s: no weight's name starts with '%s'", options.weights, model.prefix)
      end
      if not options.prefix then model = without_scores(model, options.weights) end
      refuse_linear_layers(model, options)
      data = load_data(options.input or options.features)
   else
      model, data = make_demo(options)
   end
   local place = {dtype = options.dtype, device = options.device}
   local network = gat.network(model, {activation = options.activation, negative_slope = options.negative_slope,
      self_loops = not options.no_self_loops, concat = not options.average_last and nil, dtype = options.dtype,
      device = options.device})
   print_network(network)
   local g = make_graph(options, data, network)
   print(g)
   if data.edge_attr and not network.edge_inputs then print "edge_attr is not used: no layer has lin_edge" end
   local edge_attr = network.edge_inputs and data.edge_attr and data.edge_attr:to("float32", options.device)

   local logits = network(data.x:to(place), g, {edge_attr = edge_attr}):to("float32", "cpu")
   print(("logits: %s, computed in %s"):format(logits:shape(), options.dtype))
   local spoiled = logits:isfinite():all(2):logical_not():sum():item()
   if spoiled > 0 then io.stderr:write(("gat: warning: %d nodes have logits that are not finite\n"):format(spoiled)) end
   if not options.weights then print(logits) end
   if options.out then
      vk.save(options.out, options.out:lower():match "%.npy$" and logits or {logits = logits})
      print("wrote " .. options.out)
   end
   if data.y then print("accuracy: " .. describe_accuracy(logits, data.y, data.test_mask)) end
end

return {
   name = "gat",
   description = "Runs the GATConv and GATv2Conv layers of a PyTorch Geometric model, in the natural order of their "
      .. "names. With no arguments, runs a seeded demo.",
   dtype = {cuda = "float32", cpu = "float32"},
   types = {"float32", "bfloat16", "float16"},
   options = add_options,
   run = run,
}
