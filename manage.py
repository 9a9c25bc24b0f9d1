#!/usr/bin/env python
from rumourweb.cli import main

if __name__ == "__main__":
    main()
