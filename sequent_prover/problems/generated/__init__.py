"""Problems with a known answer, an English statement and a reference script. `generate` is the way in."""
