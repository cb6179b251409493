"""The messages of proto/stepwell/v1, written by `./dev stubs`."""
