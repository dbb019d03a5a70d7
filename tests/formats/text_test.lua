-- What every text reader shares.
local lu = require "luaunit"
local vk = require "vlakern"
local alignment = require "vlakern.formats.alignment"
local files = require "vlakern.formats.files"
local formats = require "tests.formats.support"
local support = require "tests.support"

local tests = {}

function tests.test_gzip()
   lu.assertEquals(alignment.read(formats.awkward "a.a3m.gz").rows,
      {"MKTAYIAKQRQISFVK", "MKSAYVAKQRdeQLSF-K", "--TAYLAKERQISWVK"})
   support.assert_equal(vk.graph.read(formats.awkward "g.csv.gz"):edge_index {base = 0}, {{0, 1, 2}, {1, 2, 0}})
   local matrix = formats.gzip("a.mtx", "%%MatrixMarket matrix coordinate pattern general\n2 2 1\n1 2\n")
   support.assert_equal(vk.graph.read(matrix):edge_index {base = 1}, {{2}, {1}})
   support.assert_equal(select(2, vk.pose.read(formats.gzip("T.txt", "1 0 0 1\n0 1 0 2\n0 0 1 3\n"))), {1, 2, 3})
   local scan = formats.gzip("scan.ply", support.read(formats.awkward "c_ccnormal.ply"))
   support.assert_equal(vk.pose.read_cloud(scan).points, {{1, 0, 0}})
end

function tests.test_damaged_gzip_is_refused()
   local bytes = support.read(formats.gzip("edges.csv", ("1,2\n"):rep(1000)))
   for _, damaged in ipairs {bytes:sub(1, -5), bytes:sub(1, -20), bytes:sub(1, -9) .. "1234" .. bytes:sub(-4)} do
      support.assert_raises("damaged or cut short", vk.graph.read, support.temporary("edges.csv.gz", damaged))
   end
end

function tests.test_a_line_end_between_two_pieces()
   for shift = 0, 2 do
      local path = support.temporary("long.txt", ("x"):rep(shift) .. ("1\r\n"):rep(200000))
      lu.assertTrue(files.read_text(path) == ("x"):rep(shift) .. ("1\n"):rep(200000))
   end
end

function tests.test_wrappings_and_stand_ins_are_named()
   for _, read in ipairs {vk.graph.read, vk.pose.read, alignment.read, vk.load} do
      support.assert_raises("Git LFS pointer", read, formats.awkward "g_lfs.csv")
      support.assert_raises("compressed with xz", read, formats.awkward "a.a3m.xz")
      support.assert_raises("compressed with bzip2", read, support.temporary("a.txt", "BZh91AY&SY\1"))
   end
   local archive = support.temporary "graph.tar.gz"
   support.output {"tar", "czf", archive, formats.awkward "g_cost.csv"}
   support.assert_raises("it is a tar archive", vk.graph.read, archive)
end

return tests
