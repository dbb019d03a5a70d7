-- What the pages share.
local html = {}

html.HEAD = [[
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">]]

---@param text string
---@return string
function html.escaped(text) return (text:gsub("[%c&<>\"']", function(c) return ("&#%d;"):format(c:byte()) end)) end

--- A link's target for a file beside the page.
---@param name string
---@return string
function html.link(name) return (name:gsub("[^%w_.-]", function(c) return ("%%%02X"):format(c:byte()) end)) end

return html
