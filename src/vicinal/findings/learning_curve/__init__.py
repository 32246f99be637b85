"""Whether more rows would help."""
