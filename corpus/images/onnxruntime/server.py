import flask
import onnxruntime

onnxruntime.preload_dlls()
app = flask.Flask(__name__)


@app.get("/providers")
def providers() -> list[str]:
    return onnxruntime.get_available_providers()
