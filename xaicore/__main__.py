from xaicore.cli import main

main()
