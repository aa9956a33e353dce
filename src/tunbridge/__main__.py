from tunbridge.cli import main

raise SystemExit(main())
