"""One file for each contender, with one async context manager: `connect(url, tools, work)`.

It gives two async functions. `run(prompt)` returns the answer, and `stream(prompt, on_text)` hands
each delta to `on_text`. Whatever may be shared between runs is made once, before them.
"""
