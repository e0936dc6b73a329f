from stationcast.cli.app import main

main()
