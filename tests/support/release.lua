-- The files of the first release: from git, or from the unpacked copy that VLAKERN_RELEASE names.
local support = require "tests.support"

local COMMIT = "37376ab"

local release = {}

local function find_folder()
   local copy = os.getenv "VLAKERN_RELEASE"
   if copy and copy ~= "" then return copy end
   local folder = support.temporary_folder()
   local archive = folder .. "/release.tar"
   if support.run {"git", "archive", "--output", archive, COMMIT}.status ~= 0 then return nil end
   support.output {"tar", "-xf", archive, "-C", folder}
   return folder
end

release.folder = find_folder()

-- A file's tests: those that `add(tests)` makes or, without the release, one that says so.
function release.tests(add)
   local tests = {}
   if release.folder then
      add(tests)
   else
      function tests.test_the_release_is_at_hand()
         local reason = ("the history lacks commit %s, and VLAKERN_RELEASE is not set"):format(COMMIT)
         assert(os.getenv "CI" ~= "true", reason)
         support.skip(reason)
      end
   end
   return tests
end

function release.path(name)
   return release.folder .. "/" .. name
end

function release.read(name)
   return assert(support.read(release.path(name)), name .. " is not in the release")
end

-- The release's files that match a pattern of `find -path`, of which there must be some.
function release.find(pattern)
   local names = {}
   for name in support.output {"find", ".", "-path", "./" .. pattern, cwd = release.folder}:gmatch "%./([^\n]+)" do
      names[#names + 1] = name
   end
   assert(#names > 0, "nothing in the release matches " .. pattern)
   return names
end

return release
