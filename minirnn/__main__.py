from minirnn.cli import main

main()
