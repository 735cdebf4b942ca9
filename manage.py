#!/usr/bin/env python
from monstrum.cli import main

if __name__ == "__main__":
    main()
