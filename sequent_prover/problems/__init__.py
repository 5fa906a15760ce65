"""Problems: published benchmarks, users' own files and generated ones. `load` reads them all."""
