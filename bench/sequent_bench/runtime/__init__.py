"""`sequent-bench runtime` and `pipeline`: the client, against a scripted server."""
