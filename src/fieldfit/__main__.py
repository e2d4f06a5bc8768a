from fieldfit.cli import main

main()
