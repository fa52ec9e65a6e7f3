from pytest_vlmguard.cli import main

raise SystemExit(main())
