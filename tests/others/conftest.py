import sys
from unittest import mock

# LMDeploy's class of sequences imports this, and so all of its engine, only to name a type.
sys.modules.setdefault("lmdeploy.pytorch.engine.model_agent", mock.MagicMock())
