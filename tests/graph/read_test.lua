-- vk.graph.read.
local lu = require "luaunit"
local vk = require "vlakern"
local formats = require "tests.formats.support"
local support = require "tests.support"

local tests = {}

local function read(text, options, name)
   options = options or {}
   options.device = "cpu"
   return select(2, support.notes(vk.graph.read, support.temporary(name or "graph.txt", text), options))
end

local function refused(message, ...)
   support.assert_raises(message, read, ...)
end

local function market(kind, body)
   return "%%MatrixMarket matrix " .. kind .. "\n" .. body
end

-- The graph's matrix: a row for each target.
local function dense(g, found)
   return g:aggregate(vk.eye(g:num_sources(), {device = g:device()}), "sum", {weights = found.weights})
end

local function saved(name, tensors)
   local path = support.temporary(name)
   vk.save(path, tensors)
   return path
end

function tests.test_matrix_market_kinds()
   for _, case in ipairs {
      {"coordinate real general", "% note\n2 3 3\n1 3 1.5\n2 1 -2e0\n1 3 1\n", {{0, 0, 2.5}, {-2, 0, 0}}},
      {"coordinate pattern general", "2 2 1\n\n  1   2", {{0, 1}, {0, 0}}},
      {"COORDINATE Integer Symmetric", "2 2 2\r2 1 5\r2 2 7\r", {{0, 5}, {5, 7}}},
      {"coordinate pattern symmetric", "2 2 2\r\n2 1\r\n1 1\r\n", {{1, 1}, {1, 0}}},
      {"coordinate real skew-symmetric", "2 2 2\n2 1 5\n2 2 7\n", {{0, -5}, {5, 7}}},
      {"coordinate real general", "2 1 0\n", {{0}, {0}}},
      {"array real general", "2 3\n1\n2\n0\n4\n5\n0\n", {{1, 0, 5}, {2, 4, 0}}},
      {"array real symmetric", "3 3\n1\n2\n0\n4\n5\n6\n", {{1, 2, 0}, {2, 4, 5}, {0, 5, 6}}},
      {"array real skew-symmetric", "3 3\n1\n2\n3\n", {{0, -1, -2}, {1, 0, -3}, {2, 3, 0}}},
   } do
      support.assert_equal(dense(read(market(case[1], case[2]))), case[3], case[1])
   end
end

function tests.test_bad_matrix_market_files()
   refused("complex values", market("coordinate complex general", "1 1 1\n1 1 1 0\n"))
   refused("the first line must be like", market("coordinate real", "1 1 0\n"))
   refused("the file ends before its line of sizes", market("coordinate real general", "% note\n"))
   refused("line 2: expected the numbers of rows, columns and entries", market("coordinate real general", "2 2\n"))
   refused("line 5: 3 is outside the rows 1 to 2", market("coordinate pattern general", "2 3 2\n1 3\n%\n3 1\n"))
   refused("line 3: 0 is outside the columns 1 to 3", market("coordinate pattern general", "2 3 1\n1 0\n"))
   refused("line 3: 1.5 is not a whole number", market("coordinate pattern general", "2 3 1\n1.5 1\n"))
   refused("line 4: expected 3 numbers, got 2", market("coordinate real general", "2 2 2\n1 1 1\n2 2"))
   refused("promises 1 entries, but 2 follow", market("coordinate pattern general", "2 2 1\n1 1\n2 2\n"))
   refused("must be square, got 2 by 3", market("coordinate pattern symmetric", "2 3 0\n"))
   refused("must start with %%MatrixMarket", "2 2 1\n1 1 1\n", nil, "graph.mtx")
   refused("its matrix is 2 by 2, where 3 by 3 is expected", market("coordinate pattern general", "2 2 0\n"),
      {nodes = 3})
end

function tests.test_edge_lists_as_people_save_them()
   for _, text in ipairs {
      "7 30\n30 100\n7 100\n",
      "# a comment\r\n% another\r\n7\t30\r\n\r\n30\t100 # here too\r\n  7   100",
      "\xEF\xBB\xBFsource,target\n7,30\n30,100\n7,100\n,\n",
      'sep=;\n"Node 1";"Node 2"\n7;30\n30;100\n7;100\n',
      "Links in 2020\n\nNode 1 Node 2\n7 30\n30 100\n7 100\n",
      "Target, Source\n30, 7\n100, 30\n100, 7\n",
      "to_id\tfrom_id\n30\t7\n100\t30\n100\t7\n",
      ",a,b\n0,7,30\n1,30,100\n2,7,100\n",
      ",0,1\n0,7,30\n1,30,100\n2,7,100\n",
      '"","from","to"\n"1",7,30\n"2",30,100\n"3",7,100\n',
      "id,src,dst,year\n1,7,30,1999\n2,30,100,2000\n3,7,100,2001\n",
      "7 30 {}\n30 100 {'colour': 'red'}\n7 100 {}\n",
      "7.000000e+00 3.000000e+01\n3.000000e+01 1.000000e+02\n7.0 100.0\n",
   } do
      local g, found = read(text)
      support.assert_equal(g:edge_index {base = 1}, {{1, 2, 1}, {2, 3, 3}}, text)
      support.assert_equal(found.ids, {7, 30, 100}, text)
      lu.assertNil(found.weights, text)
   end
end

function tests.test_edge_weights()
   for _, text in ipairs {
      "1 2 0.5\n2 1 3\n",
      "1 2 0.5 1999\n2 1 3 2000\n",
      "weight,source,target\n0.5,1,2\n3,2,1\n",
      "a,b,cost,label\n1,2,0.5,road\n2,1,3,rail\n",
      "Source,Target,Type,Id,Weight\n1,2,Directed,0,0.5\n2,1,\"one, two\",1,3\n",
      "1 2 {'weight': 0.5}\n2 1 {'colour': 'red', 'weight': 3}\n",
   } do
      support.assert_equal(dense(read(text)), {{0, 3}, {0.5, 0}}, text)
   end
end

function tests.test_numbering_of_an_edge_list()
   local function numbered(text, options)
      local g, found = read(text, options)
      return {g:num_sources(), g:num_targets(), g:edge_index {base = 0}:totable(), found.ids and found.ids:totable()}
   end
   lu.assertEquals(numbered("1 3\n", {base = 0}), {4, 4, {{1}, {3}}})
   lu.assertEquals(numbered("1 3\n", {base = 1, sources = 2, targets = 5}), {2, 5, {{0}, {2}}})
   lu.assertEquals(numbered("-5 9007199254740991\n"), {2, 2, {{0}, {1}}, {-5, 9007199254740991}})
   lu.assertEquals(numbered("50 10\n", {nodes = 2}), {2, 2, {{1}, {0}}, {10, 50}})
   lu.assertEquals(numbered("0 2\n", {nodes = 3}), {3, 3, {{0}, {2}}, {0, 1, 2}})
   lu.assertEquals(numbered("1 3\n", {nodes = 3}), {3, 3, {{0}, {2}}, {1, 2, 3}})
   refused("could count from 0 or from 1 among 4: give the base", "1 3\n", {nodes = 4})
   refused("it has 2 distinct nodes, numbered 10 to 50, where 3 nodes are expected", "10 50\n", {nodes = 3})
   refused("line 2: 0 is outside the nodes 1 to 3", "1 2\n0 1\n", {base = 1, nodes = 3})
end

function tests.test_many_scattered_nodes()
   local lines, ids = {}, {}
   for i = 1, 3001 do ids[i] = (i - 1500) * 1000003 << 10 end
   for i = 1, 3001 do lines[i] = ids[i * 7 % 3001 + 1] .. " " .. ids[i] end
   local g, found = read(table.concat(lines, "\n"))
   support.assert_equal(found.ids, ids)
   local nodes = vk.arange(1, 3001, {dtype = "int64", device = "cpu"})
   support.assert_equal(g:edge_index {base = 1}, vk.stack({nodes * 7 % 3001 + 1, nodes}, 1))
end

function tests.test_undirected_adds_only_the_missing_reverses()
   support.assert_equal(dense(read("1 2 5\n2 1 6\n3 1 7\n3 3 8\n", {undirected = true})),
      {{0, 6, 7}, {5, 0, 0}, {7, 0, 8}})
end

function tests.test_bad_edge_lists()
   refused("the file holds no edges", "")
   refused("the file holds no edges", "# nothing\nsource,target\n")
   refused("line 2: 'carol dave' is not a pair of node numbers", "alice bob\ncarol dave\n")
   refused("line 1: 'x' is not a number", "1 x\n2 3\n")
   refused("line 1: 'n1' is not a number", "n1 2\n2 3\n")
   refused("line 3: expected 2 numbers, got 1", "1 2\n2 3\n3")
   refused("line 2: expected 2 numbers, got 4", "1 2\n2 3 3 4\n")
   refused("line 2: 2.5 is not a whole number", "1 2\n2.5 3\n")
   refused("too large to be read exactly", "9007199254740993 1\n")
   refused("a comma inside a number is ambiguous", "1;2;0,5\n")
   refused("line 2: 'n/a' is not a number", "source,target,weight\n1,2,n/a\n2,3,0.5\n")
   refused("each line needs a source and a target", "1\n2\n")
   refused("line 2 has 3 fields under 2 names", '"from" "to"\n"1" 7 30\n')
   refused("look like an edge_index", "0 1 2 3 4\n1 2 3 4 0\n")
   refused("look like an adjacency matrix", ("0 1 0 1 1\n"):rep(5))
   support.assert_raises("No such file", vk.graph.read, support.temporary "missing.txt")
end

support.on_devices(tests, "scipy_matrices", function(device)
   for _, format in ipairs {"csr", "csc", "coo"} do
      local g, found = vk.graph.read("tests/data/graph/" .. format .. ".npz", {device = device})
      support.assert_equal(dense(g, found), {{0, 2, 0, 3}, {0, 0, 0, 0}, {5, 0, 7, 0}}, format)
   end
   support.assert_raises("'dia' format is not read", vk.graph.read, "tests/data/graph/dia.npz")
end)

function tests.test_tensor_files()
   local ends, weights = vk.tensor({{0, 2}, {1, 1}}, {dtype = "int64"}), vk.tensor {4, 5}
   support.assert_equal(vk.graph.read(saved("a.npy", ends)):edge_index {base = 0}, ends)
   support.assert_equal(vk.graph.read(saved("a.npy", ends + 1), {base = 1}):edge_index {base = 0}, ends)
   local expected = {{0, 0, 0}, {4, 0, 5}, {0, 0, 0}}
   support.assert_equal(dense(vk.graph.read(saved("a.npz", {edge_index = ends, edge_weight = weights}))), expected)
   local csr = {row_ptr = vk.tensor {0, 0, 2, 2}, col_idx = ends[1], edge_weight = weights}
   support.assert_equal(dense(vk.graph.read(saved("a.safetensors", csr))), expected)
   support.assert_raises("edge_index[1][2] is 2, outside 0 to 1", vk.graph.read, saved("a.npy", ends), {nodes = 2})
   support.assert_raises("it holds no SciPy sparse matrix", vk.graph.read, saved("a.npz", {x = ends}))
end

-- A SciPy sample with `change(members)` applied; members alternate names and contents.
local function changed_archive(path, format, change)
   local members = formats.unzip("tests/data/graph/" .. format .. ".npz")
   change(members)
   return formats.write_zip(path, members)
end

local function with_shape(format, rows)
   return changed_archive(support.temporary "a.npz", format, function(members)
      for i = 1, #members, 2 do
         if members[i] == "shape.npy" then
            members[i + 1] = formats.npy("'<i8'", "2,", string.pack("<i8i8", rows, 4))
         end
      end
   end)
end

local function peak_of(fn)
   local place = {device = "cpu"}
   vk.memory.reset_peak(place)
   local before = vk.memory.stats(place).live
   fn()
   return vk.memory.stats(place).peak - before
end

function tests.test_claims_are_refused_before_a_large_allocation()
   local peak = peak_of(function()
      refused("promises 2000000000 entries, but 1 follow", market("coordinate real general", "9 9 2000000000\n1 1 1\n"))
      refused("promises 4000000000000000000 entries", market("array real general", "2000000000 2000000000\n1\n"))
      refused("each whole and below 2^31", market("coordinate real general", "1e18 1 0\n"))
      refused("claims 2000000000 nodes for only 1 edges", market("coordinate pattern general", "2000000000 9 1\n1 1\n"))
      refused("claims 2000000001 nodes", "0 2000000000\n", {base = 0})
      support.assert_raises("claims 2000000001 nodes", vk.graph.read,
         saved("a.npy", vk.tensor({{0}, {2000000000}}, {dtype = "int64", device = "cpu"})))
      support.assert_raises("indptr must be [2000000001]", vk.graph.read, with_shape("csr", 2000000000))
      support.assert_raises("claims 2000000000 nodes", vk.graph.read, with_shape("csc", 2000000000))
      support.assert_raises("claims 2000000000 nodes", vk.graph.read, with_shape("coo", 2000000000))
   end)
   lu.assertTrue(peak < 100000, peak)
   local sparse = market("coordinate pattern general", "5000000 5000000 1\n1 1\n")
   lu.assertEquals(read(sparse, {nodes = 5000000}):num_targets(), 5000000)
end

-- Seeded fuzzing

local ROUNDS = tonumber(os.getenv "VLAKERN_FUZZ_ROUNDS") or 300
local WORDS = {"", "0", "-1", "1.5", "nan", "inf", "2147483647", "4294967297", "1e300", "x", "\n", ",", ";", "%", "#",
   '"',
   "\0", "\255", "array", "symmetric", "pattern", "weight", "{'weight':", "1 1\n"}

-- Whether it loaded. The graph must work, or the error be one line about the file.
local function survives(path, options)
   options.device = "cpu"
   local loaded, said, g, found = pcall(support.notes, vk.graph.read, path, options)
   if not loaded then
      lu.assertStrContains(said, "vlakern.graph.read: " .. path .. ": ")
      lu.assertNotStrContains(said, "\n")
      return false
   end
   local x = vk.ones({1}, {device = "cpu"}):expand {g:num_sources()}
   lu.assertEquals(g:aggregate(x, "sum"):sum():item(), g:num_edges())
   lu.assertEquals(found.weights and found.weights:numel() or g:num_edges(), g:num_edges())
   g:free()
   return true
end

function tests.test_mutated_text()
   math.randomseed(1)
   local path, loaded = support.temporary "mutated", 0
   local samples = {
      market("coordinate real symmetric", "% note\n4 4 3\n2 1 0.5\n4 2 1\n3 3 2\n"),
      market("array integer general", "2 2\n1\n0\n3\n4\n"),
      "# note\n,source,target,kind,weight\n0,1,2,a,0.5\n1,2,4,b,1\n",
      "1 2 {'weight': 1}\n2 3 {'weight': 2}\n",
      "0\t1\n1\t2\n3\t0\n",
      'from,to,cost\na,b,1\n"c d",a,2\nb,e,3\n',
   }
   local settings = {{}, {base = 0}, {nodes = 4}, {undirected = true}}
   support.assert_no_leak(function()
      for round = 1, ROUNDS * #samples do
         local text = samples[round % #samples + 1]:gsub(round % 3 == 0 and "." or "[%w.]+", function()
            return math.random(25) == 1 and WORDS[math.random(#WORDS)] or nil
         end)
         if round % 7 == 0 then text = text:sub(1, math.random(#text)) end
         if vk.scope(survives, support.write(path, text), settings[math.random(#settings)]) then loaded = loaded + 1 end
      end
   end)
   lu.assertTrue(loaded > ROUNDS // 2 and loaded < (#samples - 1) * ROUNDS, loaded)
end

function tests.test_mutated_scipy_arrays()
   math.randomseed(2)
   local path = support.temporary "mutated.npz"
   local function change(members)
      local at, kind = 2 * math.random(#members // 2), math.random(4)
      local bytes = members[at]
      local place = #bytes - math.random(0, math.min(15, #bytes - 1))
      members[at] = kind == 1 and members[2 * math.random(#members // 2)]
         or bytes:sub(1, place - 1) .. string.char(math.random(0, kind == 2 and 255 or 5)) .. bytes:sub(place + 1)
      if math.random(10) == 1 then members[at - 1] = "other.npy" end
   end
   support.assert_no_leak(function()
      for round = 1, 3 * ROUNDS do
         vk.scope(survives, changed_archive(path, ({"csr", "csc", "coo"})[round % 3 + 1], change), {})
      end
   end)
end

-- The counts are SciPy's for the matrices, and those of the lines and distinct numbers for the edge lists.
function tests.test_public_graphs()
   for name, sizes in pairs {
      ["as20graph.txt"] = {6474, 26467}, ["citeseer.mtx"] = {3327, 9228}, ["cora.cites"] = {2708, 5429},
      ["eye3_array.mtx"] = {3, 3}, ["eye3_pattern.mtx"] = {3, 3}, ["karate.edgelist"] = {34, 78},
      ["karate.mtx"] = {34, 156}, ["kepner_gilbert_graph.mtx"] = {7, 12}, ["nist_ex1.mtx"] = {5, 8},
      ["matrix_coordinate_pattern_symmetric.mtx"] = {3, 5}, ["matrix_coordinate_real_skew-symmetric.mtx"] = {3, 5},
      ["nist_ex1_freeformat.mtx"] = {5, 8}, ["west0067.mtx"] = {67, 294}, ["windows_newlines.mtx"] = {3, 3},
   } do
      local g = vk.graph.read(support.case("public/graphs/" .. name))
      lu.assertEquals({g:num_targets(), g:num_edges()}, sizes, name)
   end
   support.assert_raises("complex values", vk.graph.read, support.case "public/graphs/eye3_complex.mtx")
   lu.assertEquals(vk.graph.read(support.case "public/graphs/cora.cites", {undirected = true}):num_edges(), 10556)
end

function tests.test_columns_that_are_not_nodes_are_passed()
   for _, text in ipairs {
      "id,node1,node2\n0,7,30\n1,30,100\n",
      "Unnamed: 0,a,b\n0,7,30\n1,30,100\n",
      ",Unnamed: 0,a,b\n0,0,7,30\n1,1,30,100\n",
      "edge_id,a,b\n0,7,30\n1,30,100\n",
      "timestamp,receiver,sender\n1700,30,7\n1701,100,30\n",
      "user,item,time\n7,30,1700\n30,100,1701\n",
      "id,friend\n7,30\n30,100\n",
      "tail,head\n7,30\n30,100\n",
      "tail,relation,head\n30,1,7\n100,1,30\n",
   } do
      local g, found = read(text)
      support.assert_equal(g:edge_index {base = 1}, {{1, 2}, {2, 3}}, text)
      support.assert_equal(found.ids, {7, 30, 100}, text)
      lu.assertNil(found.weights, text)
   end
   support.assert_equal(dense(read "weight,a,b\n7,1,2\n9,2,1\n"), {{0, 9}, {7, 0}})
   refused("name two columns source and target", "id,a,b\n0,7,30\n")
end

function tests.test_awkward_graphs()
   for name, case in pairs {
      ["g_cost.csv"] = {{{0, 1}, {1, 2}}, {352.5, -2}}, ["g_uint.mtx"] = {{{1, 0}, {0, 1}}, {2, 1}},
      ["g_kg.txt"] = {{{0, 1}, {1, 2}}, says = "passed over the columns: relation"},
      ["g_sign2.csv"] = {{{0, 1, 2}, {1, 2, 0}}, says = "passed over the columns: sign"},
      ["g_names.csv"] = {{{0, 1}, {1, 2}}, names = {"TP53", "MDM2", "CDKN2A"}},
      ["g_edges.npz"] = {{{0, 1, 2, 3, 4, 5}, {1, 2, 3, 4, 5, 0}}},
   } do
      local said, g, found = support.notes(vk.graph.read, formats.awkward(name))
      lu.assertEquals({g:edge_index {base = 0}:totable(), found.weights and found.weights:totable(), found.names},
         {case[1], case[2], case.names}, name)
      lu.assertEquals(said:match ": .-: (.*)\n", case.says, name)
   end
end

function tests.test_a_header_does_not_hide_a_matrix()
   refused("look like an adjacency matrix", support.read(formats.awkward "g_adj_pandas.csv"))
   refused("look like an edge_index", support.read(formats.awkward "g_ei_pandas.csv"))
   refused("look like an edge_index", ",0,1,2,3,4\n0,0,1,2,3,4\n1,1,2,3,4,0\n")
   refused("look like an edge_index", "# my graph\n0 1 2 3 4\n1 2 3 4 0\n")
   refused("look like an adjacency matrix", "0,1,2,3,4\n" .. ("0,1,0,1,1\n"):rep(5))
   refused("look like an adjacency matrix", "A,B,C\n0,1,1\n1,0,0\n1,0,0\n")
   refused("look like an adjacency matrix", ",A,B,C\nA,0,1,1\nB,1,0,0\nC,1,0,0\n")
   lu.assertEquals(read "source,target,a,b,c\n1,2,3,4,5\n2,1,3,4,5\n":num_edges(), 2)
   refused("line 2: field 3 is more than one number", "from,to,cost\n1,2,5 km\n")
   refused("line 3: expected 3 fields, got 4", "source,target,weight\n1,2,1\n2,1,0,5\n")
   refused("line 3: expected 3 fields, got 2", "source,target,year\n1,2,1999\n2,1")
end

function tests.test_columns_by_option_or_comment()
   local triples = support.temporary("triples.txt", "1 9 2\n2 9 1\n")
   lu.assertStrContains(support.notes(vk.graph.read, triples), "edges go from column 1 to column 2 and weigh column 3")
   support.assert_equal(dense(read("1 9 2\n2 9 2\n", {columns = "source,_,target"})), {{0, 0}, {1, 1}})
   support.assert_equal(dense(read("a,b,c\n7,1,2\n", {columns = {"weight", "target", "source"}})), {{0, 7}, {0, 0}})
   support.assert_equal(dense(read "# target source weight\n1 2 7\n"), {{0, 7}, {0, 0}})
   refused("it has 3 columns, and 2 names are given", "1 2 3\n", {columns = "source,target"})
   refused("must name a source and a target", "1 2\n", {columns = "a,b"})
end

function tests.test_nodes_with_names()
   for text, options in pairs {['weight;to;from\n2;"b; c";a\n\n# note\n3;a;1\n'] = {},
      ["a\tb; c\t2\n1\ta\t3"] = {columns = "source,target,weight"},
      ['protein1 protein2 combined_score\na "b; c" 2\n1 a 3\n'] = {}} do
      local g, found = read(text:gsub("\t(b; c)", '\t"%1"'), options)
      lu.assertEquals({found.names, dense(g, found):totable()}, {{"a", "b; c", "1"}, {{0, 0, 3}, {2, 0, 0}, {0, 0, 0}}})
   end
   lu.assertEquals(select(2, read("al bo\ncy al\n", {columns = "source,target"})).names, {"al", "bo", "cy"})
   support.assert_equal(read("from,to\na,b\n", {names = {"c", "b", "a"}}):edge_index {base = 1}, {{3}, {2}})
   refused("line 2: the node 'b' is not among the names", "from,to\na,b\n", {names = {"a"}})
   refused("line 3: field 2 is empty", "from,to\na,b\nc,\n")
   refused("line 3: 'x' is not a number", "from,to\n1,2\nx,3\n3,4\n")
end

function tests.test_features_in_text()
   for text, expected in pairs {[support.read(formats.awkward "x.csv")] = false,
      ["0,1\n0.1,0.2\n0.3,0.4\n0.5,0.6"] = false,
      [",0,1\n0,0.1,0.2\n1,0.3,0.4\n2,0.5,0.6\n"] = false, ["a .1 .2\nb .3 .4\nc .5 .6"] = {"a", "b", "c"},
      ["a\tb,.1,.2\nc,.3,.4\nd,.5,.6"] = {"a\tb", "c", "d"},
      ["f;ID;g;label\n.1;7;.2;x\n.3;5;.4;y\n.5;6;.6;x\n"] = {"7", "5", "6"}} do
      local _, x, names = support.notes(vk.graph.read_features, support.temporary("x.csv", text))
      support.assert_equal(x, {{0.1, 0.2}, {0.3, 0.4}, {0.5, 0.6}}, text)
      lu.assertEquals(names or false, expected, text)
   end
   support.assert_raises("line 2: field 2 is empty", vk.graph.read_features, support.temporary("x.csv", "1,2,3\n4,,6"))
end

function tests.test_networkx_weights_that_are_missing_or_numpys()
   support.assert_equal(dense(read "1 2 {}\n2 1 {'weight': np.float64(2.5)}\n"), {{0, 2.5}, {1, 0}})
end

function tests.test_a_bad_cell_is_named_and_never_dropped()
   refused("line 3: '#N/A' is a spreadsheet's error", "source,target\n1,2\n#N/A,3\n")
   refused("line 1: '#DIV/0!' is a spreadsheet's error", "1,2,#DIV/0!\n")
   refused("every row must be as long as the first", "1,2,\n2,3,0.5\n")
   lu.assertEquals(read "# rows with #N/A are gone\n1,2\n":num_edges(), 1)
end

return tests
