"""Thena in threads and forked workers: gunicorn --preload --workers 2 --threads 8 flask_app:app"""

import os

from flask import Flask, Response, request

from thena_core import Agent, Thena
from thena_openai import OpenAI

model = OpenAI(
    os.environ["MODEL"], base_url=os.environ["MODEL_URL"], api_key=os.getenv("MODEL_KEY")
)
thena = Thena(Agent("guide", provider=model))
with thena:  # Closed again before the fork. Each worker opens it on first use.
    thena.run_sync("Say OK.")  # A wrong key or model stops the server here.

app = Flask(__name__)


@app.post("/")
def ask() -> Response:
    result = thena.run_sync(request.get_data(as_text=True))
    return Response(result.output, mimetype="text/plain")
