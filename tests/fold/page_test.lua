local lu = require "luaunit"
local vk = require "vlakern"
local charts = require "vlakern.commands.fold.charts"
local internal = require "vlakern.internal"
local page = require "vlakern.commands.fold.page"
local scores = require "vlakern.commands.fold.scores"
local support = require "tests.support"

local tests = {}

local CPU = {device = "cpu"}
local JOB = {name = "</title><script>$name", chains = {"MK", "XV"}, rows = {"MKXV", "aa-Kcc--", "M-dd-Vee", "M--V"},
   templates = {{{file = "<b>.pdb", chain = "&", covered = 2, identical = 1}}, {}}}

local function prediction()
   local mask = vk.ones({4, 37}, CPU)
   mask[3] = 0
   return {chains = JOB.chains, positions = vk.arange(1, 4, CPU):to "float32":reshape {4, 1, 1}:expand {4, 37, 3},
      atom_mask = mask, plddt = vk.tensor({100, 75, 0.004, 50.126}, CPU), pae = vk.rand({4, 4}, CPU) * 31,
      mean_plddt = 56.3, ptm = 0.5, iptm = 0.25, recycle = 2, tag = "tag", interfaces = {}}
end

-- The heights of a chart's first curve, in units of its axis.
local function curve(svg, most)
   local top, side = svg:match '<rect class="frame" x="%d+" y="(%d+)" width="%d+" height="(%d+)"'
   local heights = {}
   for y in svg:match 'class="first" points="(.-)"':gmatch ",(%S+)" do
      heights[#heights + 1] = most * (1 - (y - top) / side)
   end
   return heights
end

function tests.test_the_curves()
   support.assert_close(curve(charts.coverage(JOB), 4), {3, 2, 1, 3})
   support.assert_close(curve(charts.plddt {prediction()}, 100), {100, 75, 0, 50.125}, 1e-3)
end

function tests.test_names_stay_text_and_nothing_is_fetched()
   local html = page(JOB, {prediction()}, "multimer", false)
   lu.assertStrContains(html, "<h1>&#60;/title&#62;&#60;script&#62;$name</h1>")
   lu.assertStrContains(html, "<td>&#60;b&#62;.pdb<td>&#38;<td>2<td>1")
   lu.assertStrContains(html, "[[[1.00,1.00,1.00,100.00],[2.00,2.00,2.00,75.00]],\n[[4.00,4.00,4.00,50.13]]]")
   lu.assertNil(html:gsub('href="data:.-"', ""):match "//%w" or html:match "src=")
end

function tests.test_pictures_are_whole_png_files()
   local count = 0
   for encoded in page(JOB, {prediction()}, "plddt", false):gmatch 'base64,(.-)"' do
      lu.assertStrMatches(support.output {"base64", "-d", stdin = encoded}, "\x89PNG.*IEND\xAE\x42\x60\x82")
      count = count + 1
   end
   lu.assertEquals(count, 4)
end

function tests.test_scores_have_two_decimals()
   local result = prediction()
   result.pae = vk.tensor({{0.25, 9.996}, {31.746, 1.234}}, CPU)
   local decoded = internal.json_decode(scores.json(result))
   support.assert_close(decoded.max_pae, 31.746, 1e-7)
   decoded.max_pae = nil
   lu.assertEquals(decoded, {plddt = {100, 75, 0, 50.13}, pae = {{0.25, 10}, {31.75, 1.23}}, ptm = 0.5, iptm = 0.25})
end

return tests
