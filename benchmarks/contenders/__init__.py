"""One module for each library. `prepare(name, workload)` returns a function that does the work."""
