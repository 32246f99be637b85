"""The release, which the build reads from here. Asking the package's metadata would take 20 ms."""

RELEASE = "0.4.0"
