from eegloom.cli import main

main()
