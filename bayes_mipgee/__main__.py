from bayes_mipgee.cli import main

main()
