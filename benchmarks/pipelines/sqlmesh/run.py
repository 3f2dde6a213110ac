"""`sqlmesh plan` the first time and `sqlmesh run` after that, at the time that is given."""

import sys
from pathlib import Path

from sqlmesh import Context

is_first = not Path("peer.duckdb").exists()
context = Context(paths=".")
if is_first:
    context.plan(auto_apply=True, no_prompts=True, execution_time=sys.argv[1])
elif context.run(execution_time=sys.argv[1], skip_janitor=True).is_failure:
    sys.exit("SQLMesh failed")
context.close()
