import sys

from mlflow_plugin.cli import main

sys.exit(main())
