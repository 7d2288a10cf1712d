from gkviewer.cli.main import main

main()
