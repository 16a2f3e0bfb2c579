from keras_reid.cli.main import main

raise SystemExit(main())
