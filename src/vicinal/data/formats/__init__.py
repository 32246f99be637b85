"""Files and objects in memory, to a `Table` or an `Array`. `detect` chooses the reader."""
