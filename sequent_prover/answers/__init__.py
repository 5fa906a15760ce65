"""Answer checking by kind. `check.is_correct` is the way in."""
