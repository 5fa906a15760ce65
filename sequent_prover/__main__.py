from sequent_prover.cli import main

main()
