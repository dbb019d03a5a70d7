-- The command gat.
local lu = require "luaunit"
local vk = require "vlakern"
local formats = require "tests.formats.support"
local support = require "tests.support"

local tests = {}

local case = vk.load("tests/data/graph/networks.safetensors", {device = "cpu"})
local expected = case["deep.expected"]

local function saved(name, tensors)
   local path = support.temporary(name)
   vk.save(path, tensors)
   return path
end

local function weights_file(name)
   local weights = {}
   for key, t in pairs(case) do
      if key:find("^" .. name .. "%..*%.") then weights[key] = t end
   end
   return saved("weights.safetensors", weights)
end

local function succeeded(...)
   local result = support.command("gat", ...)
   lu.assertEquals({result.status, result.stderr}, {0, ""})
   return result.stdout
end

local function run_deep(...)
   return succeeded("--weights", weights_file "deep", "--activation", "relu", "--negative-slope", "0.1", ...)
end

function tests.test_the_demo_is_seeded()
   local output = succeeded("--device", "cpu")
   lu.assertStrContains(output, "logits: [2000, 7]")
   lu.assertEquals(succeeded("--device", "cpu"), output)
   lu.assertNotEquals(succeeded("--device", "cpu", "--seed", "2"):match "tensor.*", output:match "tensor.*")
end

support.on_devices(tests, "logits_accuracy_and_assumptions", function(device)
   local y, out = expected:argmax(2) - 1, support.temporary "out.safetensors"
   y[{{1, 2}}]:copy_((y[{{1, 2}}] + 1):remainder(3))
   local mask = vk.arange(1, 11, {device = "cpu"}):ne(2)
   local input = saved("input.npz", {x = case.x:to "float64", edge_index = case.edge_index:to "float32", y = y,
      test_mask = mask})
   local output = run_deep("--input", input, "--out", out, "--device", device)
   support.assert_within(vk.load(out, {device = "cpu"}).logits, expected, 1e-6)
   lu.assertStrContains(output, "accuracy: 9 of 10 test nodes (90.0%)")
   lu.assertStrContains(output, "assumed: relu between layers (--activation), negative slope 0.1")
   lu.assertStrContains(output, "deep.convs.10: GAT, 4 -> 2 heads of 3, averaged")
end)

function tests.test_labels_that_cannot_be_scored()
   local function accuracy(y)
      local input = saved("input.npz", {x = case.x, edge_index = case.edge_index, y = y})
      return run_deep("--input", input, "--device", "cpu"):match "accuracy: ([^\n]*)"
   end
   lu.assertStrContains(accuracy(vk.full({11}, 3)), "not scored, as y reaches 3 and the classes are 0 to 2")
   lu.assertStrContains(accuracy(vk.zeros {11, 3}), "not scored")
   local y = expected:argmax(2) - 1
   y[{1}]:fill_(-1)
   lu.assertEquals(accuracy(y), "10 of 10 nodes (100.0%)")
end

function tests.test_graph_and_features_apart()
   local lines, out = {"from,to"}, support.temporary "out.npy"
   for _, edge in ipairs(case.edge_index:transpose(1, 2):totable()) do
      lines[#lines + 1] = ("%d,%d"):format(edge[1] + 1, edge[2] + 1)
   end
   local output = run_deep("--graph", support.temporary("edges.csv", table.concat(lines, "\r\n")), "--features",
      saved("x.npy", case.x), "--out", out, "--device", "cpu")
   support.assert_within(vk.load(out, {device = "cpu"}), expected, 1e-6)
   lu.assertStrContains(output, "the features' rows are the nodes 1 to 11")
end

function tests.test_no_self_loops_and_edge_features()
   local layers, out = vk.load("tests/data/graph/layers.safetensors", {device = "cpu"}), support.temporary "out.npz"
   local input = saved("input.safetensors", {x = layers.x, edge_index = layers.edge_index,
      edge_attr = layers.edge_attr})
   for name, flags in pairs {gat_no_loops = {"--no-self-loops"}, gatv2_edges = {}} do
      local weights = {}
      for key, t in pairs(layers) do
         if key:find("^" .. name .. "%.") and not key:find "expected" then weights[key] = t end
      end
      succeeded("--weights", saved("w.npz", weights), "--input", input, "--out", out, "--device", "cpu",
         table.unpack(flags))
      support.assert_within(vk.load(out, {device = "cpu"}).logits, layers[name .. ".expected"], 1e-6, name)
   end
end

function tests.test_refusals()
   local weights, input = weights_file "deep", saved("input.npz", {x = case.x, edge_index = case.edge_index})
   local function refused(text, ...) support.assert_refused(support.command("gat", "--device", "cpu", ...), text) end
   refused("--weights needs --input", "--weights", weights)
   refused("--weights is missing", "--input", input)
   refused("--graph and --features go together", "--weights", weights, "--graph", input)
   refused("--out would overwrite --input", "--weights", weights, "--input", input, "--out", input)
   refused("one of 'float32', 'bfloat16', 'float16'", "--dtype", "float64")
   refused("--out must end in", "--weights", weights, "--input", input, "--out", "logits.csv")
   refused("would be left unused: skips.norms.0.bias", "--weights", weights_file "skips", "--input", input)
   refused("the weights hold no GAT layer", "--weights", input, "--input", input)
   refused("it has no x", "--weights", weights, "--input", weights)
   refused("outside 0 to 10", "--weights", weights, "--input",
      saved("a.npz", {x = case.x, edge_index = case.edge_index + 1}))
   refused("x must be [11, 5]", "--weights", weights, "--input",
      saved("a.npz", {x = case.x:narrow(2, 1, 4), edge_index = case.edge_index}))
end

support.on_devices(tests, "cora", function(device)
   local output = succeeded("--weights", support.case "graph/cora.weights.safetensors", "--input",
      support.case "graph/cora.npz", "--device", device)
   lu.assertStrContains(output, "822 of 1000")
end)

local function awkward_logits(weights, ...)
   local out = support.temporary "out.npy"
   local result = support.command("gat", "--weights", formats.awkward(weights), "--out", out, "--device", "cpu", ...)
   lu.assertEquals(result.status, 0, result.stderr)
   return vk.load(out, {device = "cpu"}), result.stdout .. result.stderr
end

function tests.test_checkpoints_with_other_values()
   local plain = awkward_logits("k_plain.pt", "--input", formats.awkward "data.pt")
   for name, says in pairs {["k_npscalar.pt"] = "extra (numpy", ["k_namespace.pt"] = "extra (argparse.Namespace)",
      ["k_device.pt"] = "(torch.device)", ["k_model_loss.pt"] = "under 'model' (--prefix), without loss"} do
      local logits, said = awkward_logits(name, "--input", formats.awkward "d_processed.pt")
      support.assert_equal(logits, plain, name)
      lu.assertStrContains(said, says)
   end
end

function tests.test_features_are_matched_to_nodes_by_name()
   local data, rows, edges = vk.load(formats.awkward "data.pt", {device = "cpu"}), {}, {"source,target"}
   for node, row in ipairs(data.x:totable()) do rows[node] = ("n%d,%s"):format(node - 1, table.concat(row, ",")) end
   for _, edge in ipairs(data.edge_index:transpose(1, 2):totable()) do
      table.insert(edges, 2, ("n%d,n%d"):format(edge[1], edge[2]))
   end
   support.assert_close(awkward_logits("k_plain.pt", "--features", support.temporary("x.csv", table.concat(rows, "\n")),
      "--graph", support.temporary("g.csv", table.concat(edges, "\n"))),
      (awkward_logits("k_plain.pt", "--input", formats.awkward "data.pt")))
end

function tests.test_other_networks_are_refused()
   local function run(weights, input)
      return support.command("gat", "--weights", formats.awkward(weights), "--input", input, "--device", "cpu")
   end
   local data = formats.awkward "data.pt"
   support.assert_refused(run("k_supergat.safetensors", data), "is SuperGATConv")
   support.assert_refused(run("k_plain.pt", formats.sample "pyg-two-graphs.pt"), "it holds several graphs")
   local refusal = run("k_head.pt", data)
   support.assert_refused(refusal, "this Lua runs the model: ")
   local logits = assert(load((refusal.stderr:match "runs the model: (.*)":gsub("print%(x%)", "return x"))))()
   support.assert_within(logits, vk.load "tests/data/graph/linear_head.npy", 1e-6)
end

function tests.test_checkpoints()
   local input, out = saved("input.npz", {x = case.x, edge_index = case.edge_index}), support.temporary "out.npy"
   local model, loss = vk.load(weights_file "deep"), vk.tensor(0.3)
   local adam = {state = {["0"] = {exp_avg = loss}}, param_groups = {["0"] = {lr = loss}}}
   local function run(contents, ...)
      return support.command("gat", "--weights", saved("checkpoint.npz", contents), "--input", input, "--out", out,
         "--activation", "relu", "--negative-slope", "0.1", "--device", "cpu", ...)
   end
   for _, words in ipairs {
      {{model_state_dict = model, optimizer_state_dict = adam, loss = loss}},
      {{net = model, opt = adam}},
      {{model = model, loss = loss}},
      {{model = vk.load(weights_file "skips"), ema = model, ema_loss = loss}, "--prefix", "ema"},
   } do
      os.remove(out)
      lu.assertEquals(run(table.unpack(words)).stderr, "")
      support.assert_within(vk.load(out, {device = "cpu"}), expected, 1e-6)
   end
   support.assert_refused(run {model = model, centres = vk.ones {3}}, "--prefix chooses the model")
   support.assert_refused(run({model = model}, "--prefix", "ema"), "no weight's name starts with 'ema.'")
end

return tests
