local lu = require "luaunit"
require "vlakern"
local parse = require "vlakern.internal".parse_numbers
local support = require "tests.support"

local tests = {}

function tests.test_every_separator_and_line_end()
   for _, text in ipairs {"1 2\n3 4.5", "1\t2\r\n3\t4.5\r\n", "1,2\r3,4.5\r", " 1 ; 2 ;\n;;\n+3;45e-1;",
      '"1","2"\n"3","4.5"', "# title\n\n1, 2 # first\n  \n3, 4.5#"} do
      support.assert_equal(parse(text), {{1, 2}, {3, 4.5}}, text)
   end
   lu.assertEquals(parse("# nothing", {columns = 3}):shape(), {0, 3})
end

function tests.test_picked_fields()
   for separator, text in pairs {[","] = 'a b,1,"x, ""y""",2.5\r\n,,\n# c\n, 3 ,#f00,"4" # d\n',
      ["\t"] = "a b\t1\t\t2.5\n\t3\tc,d\t4\t\n", [" "] = ' a  1\t"x y" 2.5\nb 3 c 4 # d'} do
      local rows = parse(text, {pick = {2, 4}, separator = separator, columns = 4, widest = 4})
      support.assert_equal(rows, {{1, 2.5}, {3, 4}}, text)
   end
   for text, message in pairs {["a;;c"] = "field 2 is empty", ["a;1"] = "expected 3 fields, got 2",
      ["a;1;c;d"] = "expected 3 fields, got 4", ["a;1x;c"] = "'1x' is not a number", ["a;1,5;c"] = "a comma inside",
      ["a;1 000;c"] = "field 2 is more than one number", ["a"] = "expected 3 fields, got 1"} do
      lu.assertStrContains(select(2, parse(text, {pick = {2}, separator = ";", columns = 3, widest = 3})), message)
   end
   lu.assertEquals(parse("1 1700000000000000001", {pick = {2}, integers = true}):item(), 1700000000000000001)
   lu.assertStrContains(select(2, parse("9223372036854775808", {pick = {1}, integers = true})), "is not an int64")
end

function tests.test_two_words_under_one_number_are_noticed()
   local internal, text = require "vlakern.internal", "ab cd\nab ef\n"
   local spans = parse(text, {pick = {1, 2}, spans = true})
   local _, numbers = internal.number_values(internal.hash_words(text, spans, 0))
   lu.assertEquals({numbers:totable(), internal.list_words(text, spans, numbers)}, {{1, 2, 1, 3}, {"ab", "cd", "ef"}})
   lu.assertNil(internal.list_words(text, spans, numbers:minimum(2)))
end

function tests.test_faults_name_their_line()
   for text, message in pairs {
      ["1 2\r\n\r\n3"] = "line 3: expected 2 numbers, got 1", ["1\r2 3"] = "line 2: expected 1 number, got 2",
      ["1 2x"] = "line 1: '2x' is not a number", ["1 -"] = "line 1: '-' is not a number",
      ['"1 2'] = "line 1: '\"1' is not a number", ["1 \0"] = "line 1: '?' is not a number",
      ["1,,2"] = "line 1: field 2 is empty", [",1"] = "line 1: field 1 is empty",
   } do
      local rule = message:find "expected" and " (every row must be as long as the first)" or ""
      lu.assertEquals({parse(text)}, {nil, message .. rule, message:find "is not a number" ~= nil})
   end
   for _, text in ipairs {"1,5 2,5", "1,5;2,5", "7\t1,000"} do
      lu.assertStrContains(select(2, parse(text)), "a comma inside a number")
   end
end

function tests.test_part_of_a_text()
   local text = "header\n1 2 rest\n% note\n3 4\n5 6\n"
   local rows, position, line = parse(text,
      {first = 8, line = 2, rows = 2, columns = 2, ignore_rest = true, comments = "%"})
   support.assert_equal(rows, {{1, 2}, {3, 4}})
   lu.assertEquals({text:sub(position), line}, {"5 6\n", 5})
end

function tests.test_values_round_as_lua_does()
   math.randomseed(1)
   local words = {}
   for i = 1, 5000 do
      words[i] = ("%." .. math.random(0, 18) .. (i % 5 == 0 and "e" or "f")):format(
         (math.random() - 0.5) * 10 ^ math.random(-3, 17))
   end
   for i, row in ipairs(parse(table.concat(words, "\n")):totable()) do
      lu.assertEquals(row[1], tonumber(words[i]) + 0.0)
   end
end

function tests.test_a_wide_first_row_claims_no_memory()
   local _, message = parse(("1 "):rep(300000) .. ("\n1"):rep(300000))
   lu.assertEquals(message, "line 2: expected 300000 numbers, got 1 (every row must be as long as the first)")
end

return tests
