-- The jobs of a FASTA, a CSV and a folder.
local lu = require "luaunit"
local job_list = require "vlakern.formats.job_list"
local support = require "tests.support"

local tests = {}

local function summed_up(entries)
   local texts = {}
   for i, entry in ipairs(entries) do
      texts[i] = entry.name .. "=" .. (entry.fault and entry.fault:match "line %d+" or entry.fault or entry.input)
         .. (entry.path and " aligned" or "")
   end
   return texts
end

local function listed(path)
   local entries
   local told = support.notes(function() entries = job_list.read(path) end)
   return summed_up(entries), told
end

local function of_text(name, text) return (listed(support.temporary(name, text))) end

local function folder_of(contents)
   local folder = support.temporary_folder()
   for name, text in pairs(contents) do
      support.output {"mkdir", "-p", (folder .. "/" .. name):match "^(.*)/"}
      support.write(folder .. "/" .. name, text)
   end
   return folder
end

function tests.test_records_are_jobs_unless_they_are_aligned()
   lu.assertEquals(of_text("x.fasta", ">a one\nMKV\n>b\ngw\nE*\n>\nMK:GW\n"), {"a one=MKV", "b=GWE", "x_3=MK:GW"})
   lu.assertEquals(of_text("x.fasta", ">a\nMKV\n>b\nMRV\n"), {"a=MKV", "b=MRV"})
   lu.assertEquals(of_text("x.fasta", ">a\nMKV\n"), {"a=MKV"})
   lu.assertEquals(of_text("x.fasta", ">consensus\nMKV\n>ss_1\nGGS\n"), {"consensus=MKV", "ss_1=GGS"})
   lu.assertEquals(of_text("x.fasta", ">ss_conf\n987\n>consensus\nMRV\n>q\nMKV\n"), {"x=MKV aligned"})
   lu.assertEquals(of_text("x.fasta", "MKV\n"), {"x=MKV"})
   for name, text in pairs {["x.a3m"] = ">a\nMKV\n>b\nMRV\n", ["x.fasta"] = ">a\nMKV\n>b\nM-V\n>c\nMRV\n",
      ["x.fa"] = ">a\nMKV\n>b\nMRaV\n", ["x.txt"] = "# STOCKHOLM 1.0\na MKV\nb MRV\n//\n",
      ["x.csv"] = "key,sequence\n0,MKV\n1,MRV\n", ["x.afa"] = ">a\nMK-V\n>b\nMRAV\n>c\nM-\n"} do
      lu.assertEquals(of_text(name, text), {"x=MKV aligned"}, name)
   end
   local _, told = listed(support.temporary("x.fasta", ">a\nMKV\n>b\nMRV\n"))
   lu.assertStrContains(told, "each of its 2 records is a job")
end

function tests.test_a_bad_record_is_its_own_fault()
   lu.assertEquals(of_text("x.fasta", ">a\nMKV\n>b\nM1V\n>c\n>d\nMK::G\n>e\nM-VA\n>f\nGW\n"),
      {"a=MKV", "b=line 3", "c=line 5", "d=line 6", "e=line 8", "f=GW"})
   lu.assertEquals(of_text("x.csv", "id,sequence\na,MKV,GW\nb,\nc,GW\n"), {"a=line 2", "b=line 3", "c=GW"})
   lu.assertEquals(of_text("x.fasta", ">a\n" .. ("A"):rep(100001) .. "\n"), {"a=line 1"})
end

function tests.test_tables_as_people_save_them()
   for _, text in ipairs {'id,sequence\n"#1, ""x""",MKV:GW\nb,GWE\n',
      '\xEF\xBB\xBF"Sequence";"note";"ID"\r\n"MKV:GW";"a;b";"#1, ""x"""\r\n;;\r\ngwe;;b',
      '\tname\tsequence\n0\t"#1, ""x"""\tMKV:GW\n1\tb\t GWE \n\n'} do
      lu.assertEquals(of_text("x.csv", text), {'#1, "x"=MKV:GW', "b=GWE"}, text)
   end
   lu.assertEquals(of_text("x.csv", "id,sequence,a3mpath\na,MKV,a.a3m\nb,GW,\n"), {"a=MKV aligned", "b=GW"})
   support.assert_raises("line 1: expected the names of the columns", of_text, "x.csv", "My jobs\nid,sequence\na,MKV\n")
   support.assert_raises("needs a column named id", of_text, "x.csv", "design,sequence\na,MKV\nb,MRV\n")
end

function tests.test_a_folder()
   local folder = folder_of {["b.a3m"] = "#2,1\t2,1\n>101\t102\nMKV\n", ["a.fasta"] = ">title\nGW\n", ["c.a3m"] = "",
      ["d.fa"] = ">e\nMK\n>f\nGWE\n", ["notes.txt"] = "x", ["._a.fasta"] = "\0\5",
      ["g.a3m"] = ">ss_pred\nCCH\n>q\nMKV\n" .. (">x\nMRV\n"):rep(20) .. "the end is not read yet"}
   local texts, told = listed(folder)
   lu.assertEquals(texts, {"a=GW", "b=#2,1 2,1 MKV aligned", "c=" .. folder .. "/c.a3m: it holds no sequence", "e=MK",
      "f=GWE", "g=MKV aligned"})
   lu.assertStrContains(told, "notes.txt")
   support.assert_raises("the folder holds no alignment", listed, folder_of {["notes.txt"] = "x"})
end

function tests.test_a_pull_down()
   local function read(text) return job_list.read(support.temporary("x.csv", "id,sequence\n" .. text)) end
   lu.assertEquals(summed_up(job_list.pull_down(read "p53 human,MK\nq,W:W\n", read "a,GW\nb,G1\n")),
      {"p53_and_a=MK:GW", "p53_and_b=line 3", "q_and_a=W:W:GW", "q_and_b=line 3"})
   support.assert_raises("line 2", job_list.pull_down, read "p,M1\n", read "a,GW\n")
end

function tests.test_alignments_are_found_by_their_queries()
   local folder = folder_of {["x/msas/A/hits.sto"] = "# STOCKHOLM 1.0\nq M-K\nb MAK\n\nq V\nb I\n//\n",
      ["1.a3m"] = "#3\t1\n>101\nMKV\n", ["2.fasta"] = ">q\ng-w\n>b\ngaw\n", ["all.fasta"] = ">a\nMKV\n>b\nMRV\n",
      ["pair.a3m"] = "#2,1\t1,1\n>101\t102\nMKV\n"}
   local found
   local told = support.notes(function() found = job_list.alignments_in(folder) end)
   lu.assertEquals(found, {MKV = {folder .. "/1.a3m", folder .. "/x/msas/A/hits.sto"}, GW = {folder .. "/2.fasta"}})
   lu.assertStrMatches(told, ".*pair.a3m.*complex.*not an alignment: all.fasta.*")
end

return tests
