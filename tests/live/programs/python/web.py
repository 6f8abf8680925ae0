"""A site with one slow function."""

from flask import Flask

app = Flask(__name__)


def planted():
    total = 0
    for number in range(100_000):
        total += number % 7
    return total


@app.route("/")
def index():
    return {"total": planted()}
