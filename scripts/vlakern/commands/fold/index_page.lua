-- A screen's page: a table of its jobs that sorts by any column, and needs no network.
local counted = require("vlakern.command").counted
local html = require "vlakern.commands.fold.html"

local PAGE = html.HEAD .. [[

<title>$count</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2330; background: white; margin: 0; padding: 12px 20px 40px }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
td, th { padding: 3px 10px; text-align: left; border-bottom: 1px solid #d9dde4; vertical-align: top }
th { position: sticky; top: 0; background: #eef1f5; white-space: nowrap } tbody tr:hover { background: #f6f8fb }
th button { all: unset; cursor: pointer } th button:focus-visible { outline: 2px solid }
th[aria-sort=ascending]::after { content: " ▲" } th[aria-sort=descending]::after { content: " ▼" }
.number { text-align: right } .text { max-width: 28em; overflow-wrap: break-word } p { max-width: 60em }
</style>
<h1>$count</h1>
<p>Each job's best prediction, with a row for each pair of its chains. Click a heading to sort. The score is
0.8 ipTM + 0.2 pTM for a complex and pLDDT for one chain, from 0 to 100, unless the run ranked by another. A lower
interface PAE is better. <a href="summary.csv">summary.csv</a> has the same rows.</p>
<table id="jobs">
<thead><tr>$headings</thead>
<tbody>
$rows</tbody>
</table>
$failures<script>
const table = document.getElementById("jobs"), headings = [...table.tHead.rows[0].cells];
const ranked = [...table.tBodies[0].rows];
headings.forEach((heading, column) => heading.onclick = () => {
  const isNumber = heading.className == "number", order = heading.getAttribute("aria-sort");
  const rising = order ? order == "descending" : !isNumber || /Rank|PAE/.test(heading.textContent);
  headings.forEach(other => other.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", rising ? "ascending" : "descending");
  const compare = isNumber ? (a, b) => a - b : new Intl.Collator("en", {numeric: true}).compare;
  const keyed = ranked.map(row => [row.cells[column].textContent, row]);
  keyed.sort(([a], [b]) => !a - !b || (rising ? compare(a, b) : compare(b, a)));
  table.tBodies[0].replaceChildren();
  for (const [, row] of keyed) table.tBodies[0].append(row);
});
</script>
</html>
]]

---@param column fold.Column
---@return string
local function class_of(column) return column.format and "number" or "text" end

---@param columns fold.Column[]
---@param row table<string, string>
---@return string
local function table_row(columns, row)
   local cells = {}
   for _, column in ipairs(columns) do
      local text = html.escaped(row[column.key])
      if column.key == "job" and row.structure ~= "" then
         text = ('<a href="%s.html">%s</a>'):format(html.link(row.stem), text)
      end
      cells[#cells + 1] = column.title and ('<td class="%s">%s</td>'):format(class_of(column), text)
   end
   return "<tr>" .. table.concat(cells) .. "\n"
end

---@param columns fold.Column[]
---@param rows table<string, string>[]
---@return string
return function(columns, rows)
   local headings, done, failed, jobs = {}, {}, {}, 0
   for _, column in ipairs(columns) do
      headings[#headings + 1] = column.title
         and ('<th class="%s"><button>%s</button>'):format(class_of(column), column.title)
   end
   for i, row in ipairs(rows) do
      if row.status == "failed" then
         failed[#failed + 1] = ("<tr><td>%s<td>%s\n"):format(html.escaped(row.job), html.escaped(row.cause))
      else
         done[#done + 1], jobs = table_row(columns, row), jobs + (i > 1 and rows[i - 1].stem == row.stem and 0 or 1)
      end
   end
   return (PAGE:gsub("%$(%l+)", {headings = table.concat(headings), rows = table.concat(done),
      count = counted(jobs, "job") .. " folded" .. (failed[1] and (", %d failed"):format(#failed) or ""),
      failures = failed[1] and "<h2>Failed</h2>\n<table>\n<tr><th>Job<th>Cause\n" .. table.concat(failed)
         .. "</table>\n" or ""}))
end
