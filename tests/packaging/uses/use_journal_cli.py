from subprocess import check_output

from thena_core import Thena

Thena(lambda ctx: "Done.", journal=True).run_sync(run_id="first-run")
assert b"first-run" in check_output(["thena", "runs"])
