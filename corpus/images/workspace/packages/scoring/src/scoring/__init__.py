from pydantic import BaseModel


class Score(BaseModel):
    value: float = 0
