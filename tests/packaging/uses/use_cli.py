from subprocess import check_output

check_output(["thena", "new", "project", "demo"])
assert check_output(["thena", "run", "app.py", "Hello", "--no-stdin"], cwd="demo").strip()
assert check_output(["thena", "--version"]).startswith(b"thena ")
