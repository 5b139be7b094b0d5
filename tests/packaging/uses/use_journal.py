from thena_core import Thena, Workflow

ran = []
flow = Workflow("flow", lambda ctx: ran.append(1), lambda ctx: ctx.pause("Go on?"))
with Thena(flow, journal=True) as app:
    paused = app.run_sync()
with Thena(flow, journal=True) as app:
    result = app.run_sync(run_id=paused.run_id, answers={paused.pending[0].id: "Yes."})
assert (result.output, ran) == ("Yes.", [1])
