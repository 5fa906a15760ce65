"""The one answer checker. `checker` is the way in; `rules` settles easy pairs, and `math` the rest."""
