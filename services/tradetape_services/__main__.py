from tradetape_services.cli import main

main()
