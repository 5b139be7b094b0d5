"""What `growth.py` has the command run. It times all that follows its own import."""

import atexit
import json
import time
from pathlib import Path

from growth_jobs import Job, step_for

from thena_core import Thena

app = Thena(step_for(Job(*json.loads(Path("job.json").read_text()))))
loaded = time.process_time()
atexit.register(lambda: Path("seconds").write_text(str(time.process_time() - loaded)))
