from fed_ecg.cli import main

main()
