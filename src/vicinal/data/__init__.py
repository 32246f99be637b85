"""Tables and arrays in, one typed `Dataset` out, which remembers its source lines."""
