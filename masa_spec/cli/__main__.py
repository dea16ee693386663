from masa_spec.cli import main

main()
