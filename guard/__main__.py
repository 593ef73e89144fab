from guard.app.cli import main

main()
