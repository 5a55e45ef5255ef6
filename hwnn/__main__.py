from hwnn.cli import main

main()
