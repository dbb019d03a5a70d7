-- What makes the library usable at a prompt.
require "vlakern.repl.print"
require "vlakern.repl.habits"
require "vlakern.repl.layers"
require "vlakern.repl.help"
require "vlakern.repl.info"
require "vlakern.repl.show"
