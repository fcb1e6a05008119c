from wanderlust.cli import main

raise SystemExit(main())
