from thena_core import Thena


async def show(ctx):
    return ctx.redact("postgres://ann:hunter2@db/shop")


assert Thena(show).run_sync("Go.").output == "postgres://ann:[REDACTED]@db/shop"
