"""`python -m circpymc`."""

from circpymc.cli import main

if __name__ == "__main__":
    main()
