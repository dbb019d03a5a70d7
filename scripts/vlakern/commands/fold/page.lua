-- A job's page: one HTML file that needs no network.
local amino_acids = require "vlakern.formats.amino_acids"
local charts = require "vlakern.commands.fold.charts"
local counted = require("vlakern.command").counted
local describe = require "vlakern.commands.fold.describe"
local html = require "vlakern.commands.fold.html"
local scores = require "vlakern.commands.fold.scores"
local structure = require "vlakern.formats.structure"
local viewer = require "vlakern.commands.fold.viewer"

local RANK_NAMES = {plddt = "mean pLDDT", ptm = "pTM", iptm = "ipTM", multimer = "0.8 ipTM + 0.2 pTM"}

local escaped = html.escaped

local PAGE = html.HEAD .. [[

<title>$name</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2330; background: white; max-width: 1120px; margin: 0 auto;
  padding: 12px 20px 40px; overflow-wrap: anywhere }
h1 { margin-bottom: 4px } h2 { font-size: 18px; margin: 20px 0 6px } p { margin: 6px 0 }
main { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(420px, 100%), 1fr)); gap: 0 32px }
canvas { display: block; width: 87%; aspect-ratio: 1; margin: auto; cursor: grab; touch-action: none }
svg { display: block; font-size: 13px; fill: currentColor } image { image-rendering: pixelated }
.frame, .border, polyline { fill: none; stroke: currentColor; stroke-linejoin: round }
.first { stroke-width: 1.6 } .other { stroke: #7d8696 }
section p { color: #4d576a; font-size: 13px } .key { display: inline-block; margin-right: 10px }
.key i { display: inline-block; width: 11px; height: 11px; margin-right: 4px }
.warning { background: #fff1c2; padding: 8px 12px }
table { border-collapse: collapse; margin-top: 10px }
td, th { padding: 2px 20px 2px 0; text-align: left; border-bottom: 1px solid #d9dde4 }
</style>
<h1>$name</h1>
$warnings
<p>$input</p>
<main>
<section><h2>The best structure</h2><canvas></canvas>
<p>pLDDT: $keys</p><p>Drag to turn it, and scroll to zoom. $by_chain</p></section>
<section><h2>pLDDT by residue</h2>$plddt<p>Confidence in each residue's surroundings.$others</p></section>
$pae
<section><h2>Alignment coverage</h2>$coverage
<p>Each row is a sequence, white where it has a gap. The line counts the sequences at each residue.</p></section>
</main>
<h2>Predictions, by $rank</h2>
<table>
$table
</table>
$interfaces$templates
<script>
const chains = [$chains];
const bands = [$bands];
$viewer</script>
</html>
]]

local PAE = [[
<section><h2>Predicted aligned error</h2>%s
<p>The error expected at the scored residue, with the structure aligned on the other. Dark blocks off the diagonal mean
that two parts are placed with confidence.</p></section>]]

--- Each chain's CA atoms with their pLDDT, as JavaScript.
---@param best fold.Prediction
---@return string
local function backbone(best)
   local function of_ca(t) return t:select(2, amino_acids.ATOM_PLACES.CA):totable() end
   local points, present, plddt = of_ca(best.positions), of_ca(best.atom_mask), best.plddt:totable()
   local lists, before = {}, 0
   for place, chain in ipairs(best.chains) do
      local atoms = {}
      for i = before + 1, before + #chain do
         local x, y, z = table.unpack(points[i])
         atoms[#atoms + 1] = present[i] > 0 and ("[%.2f,%.2f,%.2f,%.2f]"):format(x, y, z, plddt[i]) or nil
      end
      lists[place], before = "[" .. table.concat(atoms, ",") .. "]", before + #chain
   end
   return table.concat(lists, ",\n")
end

---@param ranked fold.Prediction[]
---@return string
local function ranking_table(ranked)
   local best = ranked[1]
   local rows = {("<tr><th>Rank<th>Model and seed<th>Passes<th>pLDDT%s%s"):format(best.ptm and "<th>pTM" or "",
      best.iptm and "<th>ipTM" or "")}
   local function cell(score) return score and ("<td>%.3f"):format(score) or "" end
   for rank, prediction in ipairs(ranked) do
      rows[rank + 1] = ("<tr><td>%d<td>%s<td>%d<td>%.1f%s%s"):format(rank, prediction.tag, prediction.recycle + 1,
         prediction.mean_plddt, cell(prediction.ptm), cell(prediction.iptm))
   end
   return table.concat(rows, "\n")
end

---@param best fold.Prediction
---@return string
local function interface_table(best)
   local rows = {}
   for i, pair in ipairs(best.interfaces) do
      rows[i] = ("<tr><td>%s<td>%.3f<td>%.3f<td>%.3f<td>%.1f<td>%d\n"):format(scores.pair_name(pair.first, pair.second),
         pair.iptm, math.max(table.unpack(pair.ipsae)), math.max(table.unpack(pair.pdockq2)), pair.pae, pair.contacts)
   end
   return rows[1] and "<h2>The best one's interfaces</h2>\n<table>\n"
      .. "<tr><th>Chains<th>ipTM<th>ipSAE<th>pDockQ2<th>Mean PAE, Å<th>Contacts\n" .. table.concat(rows) .. "</table>\n"
      or ""
end

---@param job vlakern.Job
---@return string
local function alignment_warning(job)
   local alone = describe.chains_alone(job)
   if job.aligned and not alone[1] then return "" end
   return ('<p class="warning">This was folded with no alignment%s.</p>'):format(
      job.aligned and " for chain " .. table.concat(alone, ", ") or "")
end

---@param job vlakern.Job
---@return string
local function template_table(job)
   local rows = {}
   for place, found in ipairs(job.templates or {}) do
      for _, template in ipairs(found) do
         rows[#rows + 1] = ("<tr><td>%s<td>%s<td>%s<td>%d<td>%d\n"):format(structure.chain_name(place),
            escaped(template.file), escaped(template.chain), template.covered, template.identical)
      end
   end
   return rows[1] and "<h2>Templates</h2>\n<table>\n<tr><th>For chain<th>File<th>Its chain<th>Covered<th>Identical\n"
      .. table.concat(rows) .. "</table>" or ""
end

---@param job vlakern.Job
---@param ranked fold.Prediction[]
---@param rank string what they are ranked by
---@param is_random boolean whether the weights were
---@return string
return function(job, ranked, rank, is_random)
   local best, keys, bands = ranked[1], {}, {}
   for i, band in ipairs(charts.BANDS) do
      keys[i] = ('<span class="key"><i style="background: %s"></i>%s%s</span>'):format(band.colour, band.name,
         band.least > 0 and (" (%d+)"):format(band.least) or "")
      bands[i] = ('[%d, "%s"]'):format(band.least, band.colour)
   end
   return (PAGE:gsub("%$([%l_]+)", {
      name = escaped(job.name),
      warnings = (is_random and '<p class="warning">The weights were random, so the shape means nothing.</p>' or "")
         .. alignment_warning(job),
      input = ("%s in %s, with %s. The best prediction has a mean pLDDT of %.1f."):format(
         counted(#job.rows[1], "residue"), counted(#job.chains, "chain"), counted(#job.rows, "sequence"),
         best.mean_plddt),
      keys = table.concat(keys),
      by_chain = job.chains[2] and '<label><input type="checkbox" id="by-chain"> Colour by chain</label>' or "",
      plddt = charts.plddt(ranked),
      others = ranked[2] and " The dark line is the best prediction, and the grey ones are the next." or "",
      pae = best.pae and PAE:format(charts.pae(best)) or "",
      coverage = charts.coverage(job),
      rank = RANK_NAMES[rank], table = ranking_table(ranked), templates = template_table(job),
      interfaces = interface_table(best),
      chains = backbone(best), bands = table.concat(bands, ", "), viewer = viewer,
   }))
end
