import uvicorn
from fastapi import FastAPI
from scoring import Score

app = FastAPI()


@app.get("/score")
def score() -> Score:
    return Score()


def serve() -> None:
    uvicorn.run(app, host="0.0.0.0")
