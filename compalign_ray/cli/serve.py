"""`compalign-search serve`"""

import signal
import sys

import click

from compalign_ray.errors import InputError


@click.command()
@click.argument("model_dir")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 takes any free port.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
def serve(model_dir: str, port: int, host: str) -> None:
    """Answer JSON over HTTP with the model in MODEL_DIR, until Ctrl-C or SIGTERM.

    POST /predict takes {"texts": [...]} or {"rows": [{...}]}. GET /health names the model and the limits of size, and
    GET /docs describes every route.
    """
    from compalign_ray.serving.server import is_loopback, listen, server_of, url_of

    # uvicorn answers the open requests, and then passes the signal on. Being told to stop is no failure.
    usual = signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    click.get_current_context().call_on_close(lambda: signal.signal(signal.SIGTERM, usual))
    with listen(host, port) as listener:  # first, since loading takes seconds
        from compalign_ray.cli.display import terminal
        from compalign_ray.inference.ensemble import load_any_model
        from compalign_ray.inference.own_code import edited_code
        from compalign_ray.inference.parser import Parser
        from compalign_ray.serving.app import create_app

        with terminal() as reporter:
            model = load_any_model(model_dir, reporter)
            if isinstance(model, Parser):
                raise InputError(f"{model_dir} holds a parser, which `serve` does not run. Use `predict`.")
            for warning in edited_code(model.description):
                reporter.note(warning)
            if not is_loopback(listener):
                reporter.note("Anyone who can reach this address can use the model. The server asks for no password.")
        app = create_app(model)
        url = url_of(listener)
        click.echo(f"Serving {model.description['cell']} on {url}, as {url}/docs describes. Ctrl-C stops it.")
        server_of(app).run([listener])
